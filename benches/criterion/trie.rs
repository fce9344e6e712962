//! Matching, subscribing and cancelling, among few and many topics.
#![allow(missing_docs, reason = "criterion's macros make undocumented functions")]

use std::hint::black_box;

use criterion::{BenchmarkId, Criterion, criterion_group, criterion_main};
use zestmq::raw::Trie;

/// Distinct topics that share a prefix and are scattered below it.
fn topic(number: u32) -> String {
    format!("quotes.{:010}.", number.wrapping_mul(0x9e37_79b1))
}

fn topics(criterion: &mut Criterion) {
    let mut group = criterion.benchmark_group("trie");
    for count in [10, 1_000, 100_000] {
        let mut trie = Trie::<u32>::default();
        let present: Vec<_> = (0..count).map(topic).collect();
        let absent: Vec<_> = (count..2 * count).map(topic).collect();
        for topic in &present {
            *trie.get_or_default(topic.as_bytes()) += 1;
        }
        for (name, topics) in [("hit", &present), ("miss", &absent)] {
            let mut topics = topics.iter().cycle().map(String::as_bytes);
            group.bench_function(BenchmarkId::new(name, count), |bencher| {
                bencher.iter(|| trie.prefixes_of(black_box(topics.next().unwrap())).count());
            });
        }
        let mut topics = absent.iter().cycle().map(String::as_bytes);
        group.bench_function(BenchmarkId::new("subscribe and cancel", count), |bencher| {
            bencher.iter(|| {
                let topic = black_box(topics.next().unwrap());
                *trie.get_or_default(topic) += 1;
                trie.remove(topic)
            });
        });
    }
}

criterion_group!(benches, topics);
criterion_main!(benches);
