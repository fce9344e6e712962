//! Encoding and decoding batches of single-frame messages, and whole handshakes.
#![allow(missing_docs, reason = "criterion's macros make undocumented functions")]

#[allow(dead_code, reason = "only connecting two ends is needed here")]
#[path = "../../zmtp/tests/protocol/ends.rs"]
mod ends;

use std::hint::black_box;

use criterion::{BatchSize, BenchmarkId, Criterion, Throughput, criterion_group, criterion_main};
use zestmq_zmtp::{Encoder, Limits};

const BATCH: u64 = 64;

fn encode_batch(encoder: &mut Encoder, body: &[u8], wire: &mut Vec<u8>) {
    for _ in 0..BATCH {
        encoder.frame(black_box(body), false, wire);
    }
}

fn messages(criterion: &mut Criterion) {
    let [null, _, curve] = ends::mechanisms();
    for pair in [null, curve] {
        let mut group = criterion.benchmark_group(pair.0.name());
        group.throughput(Throughput::Elements(BATCH));
        for size in [16, 64, 1 << 10, 16 << 10] {
            let body = vec![0; size];
            let connect = || {
                let (client, server) = ends::connected(pair.clone(), Limits::default());
                (client.session.unwrap().encoder, server.session.unwrap().decoder)
            };
            group.bench_function(BenchmarkId::new("encode", size), |bencher| {
                let ((mut encoder, _), mut wire) = (connect(), Vec::new());
                bencher.iter(|| {
                    wire.clear();
                    encode_batch(&mut encoder, &body, black_box(&mut wire));
                });
            });
            group.bench_function(BenchmarkId::new("decode", size), |bencher| {
                let (mut encoder, mut decoder) = connect();
                // A box opens only once, so each batch is made afresh, outside the timing.
                let batch = || {
                    let mut wire = Vec::new();
                    encode_batch(&mut encoder, &body, &mut wire);
                    wire
                };
                let decode = |wire: &mut Vec<u8>| {
                    let mut rest = &wire[..];
                    while !rest.is_empty() {
                        rest = &rest[black_box(decoder.decode(rest).unwrap()).1..];
                    }
                };
                bencher.iter_batched_ref(batch, decode, BatchSize::NumIterations(8));
            });
        }
    }
}

fn handshakes(criterion: &mut Criterion) {
    for pair in ends::mechanisms() {
        criterion.bench_function(&format!("{}/handshake", pair.0.name()), |bencher| {
            bencher.iter(|| ends::connected(pair.clone(), Limits::default()));
        });
    }
}

criterion_group!(benches, messages, handshakes);
criterion_main!(benches);
