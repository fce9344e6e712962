//! One update of `top` as a line of JSON.

use anyhow::Result;
use serde::Serialize;
use serde_json::Value;

use super::topics::{Topic, Traffic};
use super::{Top, harmless};
use crate::cat::notation::frame_to_json;

#[derive(Serialize)]
struct Update<'a> {
    time_ms: u128,
    publishers: u64,
    #[serde(flatten)]
    traffic: &'a Traffic,
    missed: u64,
    evicted: u64,
    not_shown: usize,
    topics: Vec<Row<'a>>,
}

#[derive(Serialize)]
struct Row<'a> {
    topic: Value,
    topic_left_out: usize,
    #[serde(flatten)]
    traffic: &'a Traffic,
    size: usize,
    age_ms: u128,
    preview: Vec<Value>,
    preview_left_out: usize,
}

pub fn line(top: &Top) -> Result<String> {
    let sorted = top.topics.sorted(top.order).into_iter();
    let topics: Vec<_> = sorted.take(top.most_rows).map(row).collect();
    let update = Update {
        time_ms: top.clock.now().as_millis(),
        publishers: top.socket.connected_peers(),
        traffic: &top.topics.traffic,
        missed: top.socket.stats().missed(),
        evicted: top.topics.evicted,
        not_shown: top.topics.len() - topics.len(),
        topics,
    };
    Ok(harmless::json(&serde_json::to_string(&update)?))
}

fn row(Topic { name, name_left_out, traffic, last }: &Topic) -> Row<'_> {
    Row {
        topic: frame_to_json(name),
        topic_left_out: *name_left_out,
        traffic,
        size: last.size,
        age_ms: last.arrival.elapsed().as_millis(),
        preview: last.preview.iter().map(|frame| frame_to_json(frame)).collect(),
        preview_left_out: last.preview_left_out,
    }
}
