//! The driver for iceoryx2, in the cells for shared memory: lossless, with loaned buffers, and with
//! every byte written and read. It has no blocking receive, so its subscribers spin.

use std::error::Error;
use std::fs::File;
use std::mem::MaybeUninit;
use std::time::Instant;
use std::{env, io, thread};

use iceoryx2::prelude::*;

/// The frames that may wait for one subscriber.
const QUEUE: usize = 16;

fn main() -> Result<(), Box<dyn Error>> {
    let [_, role, endpoint, size, count, width] = &Vec::from_iter(env::args())[..] else {
        return Err("usage: ROLE ENDPOINT SIZE COUNT WIDTH".into());
    };
    let (size, count, width): (usize, u64, usize) = (size.parse()?, count.parse()?, width.parse()?);
    set_log_level(LogLevel::Error);
    let node = NodeBuilder::new().create::<ipc::Service>()?;
    let service = (node.service_builder(&endpoint[..].try_into()?).publish_subscribe::<[u8]>())
        .enable_safe_overflow(false)
        .subscriber_max_buffer_size(QUEUE)
        .max_subscribers(width)
        .open_or_create()?;
    // The harness knows by this file that the first process is ready.
    File::create(endpoint.trim_start_matches("ipc://"))?;

    if matches!(&role[..], "push" | "pub") {
        while service.dynamic_config().number_of_subscribers() < width {
            thread::yield_now();
        }
        let publisher = service.publisher_builder().initial_max_slice_len(size).create()?;
        for number in 0..count {
            let mut frame = publisher.loan_slice_uninit(size)?;
            frame.payload_mut().fill(MaybeUninit::new(number as u8));
            // SAFETY: every byte has just been written.
            unsafe { frame.assume_init() }.send()?;
        }
        io::copy(&mut io::stdin(), &mut io::sink())?;
        return Ok(());
    }
    let subscribers = (0..width).map(|_| service.subscriber_builder().create());
    let (subscribers, mut first) = (subscribers.collect::<Result<Vec<_>, _>>()?, None);
    for number in 0..count {
        for subscriber in &subscribers {
            let frame = loop {
                match subscriber.receive()? {
                    Some(frame) => break frame,
                    None => thread::yield_now(),
                }
            };
            assert!(frame[0] == number as u8 && frame[1..] == frame[..size - 1]);
            first.get_or_insert_with(Instant::now);
        }
    }
    let (seen, took) = (count * width as u64, first.ok_or("COUNT is 0")?.elapsed());
    println!("{:.0} {seen}", (seen - 1) as f64 / took.as_secs_f64());
    Ok(())
}
