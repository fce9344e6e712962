//! One update of `top` as lines of text that fit a terminal.

use std::iter;
use std::time::Duration;

use unicode_truncate::{Alignment, UnicodeTruncateStr};

use super::topics::{Order, Topic};
use super::{Top, harmless};
use crate::console::counted;

/// Which line has the headings. The topics follow it.
pub const HEADINGS_LINE: usize = 2;
/// Two lines of summary, the headings, and the footer.
pub const FIXED_LINES: usize = HEADINGS_LINE + 2;

const CUT: &str = "…";
const GAP: &str = "  ";
const FIGURE_WIDTH: usize = 8;
/// The least room that figures leave to the topic, and again to the preview.
const TEXT_WIDTH: usize = 12;

struct Column {
    heading: &'static str,
    order: Order,
    cell: fn(&Topic) -> String,
}

/// A narrow terminal loses the last ones first.
const FIGURES: [Column; 5] = [
    Column {
        heading: "MSG/S",
        order: Order::Rate,
        cell: |topic| number(topic.traffic.messages_per_second),
    },
    Column { heading: "AGE", order: Order::Age, cell: |topic| age(topic.last.arrival.elapsed()) },
    Column { heading: "SIZE", order: Order::Size, cell: |topic| bytes(topic.last.size as f64) },
    Column {
        heading: "BYTES/S",
        order: Order::Bytes,
        cell: |topic| bytes(topic.traffic.bytes_per_second),
    },
    Column {
        heading: "TOTAL",
        order: Order::Total,
        cell: |topic| number(topic.traffic.messages as f64),
    },
];

/// The order of the column after the one that sorts now.
pub fn next_order(order: Order) -> Order {
    let next = FIGURES.iter().position(|column| column.order == order).map_or(0, |index| index + 1);
    FIGURES.get(next).map_or(Order::Topic, |column| column.order)
}

/// The summary, the headings, and at most `rows` topics after the first `skipped`.
pub fn lines(top: &Top, skipped: usize, rows: usize, width: usize) -> Vec<String> {
    let sorted = top.topics.sorted(top.order);
    let shown: Vec<_> = sorted.into_iter().skip(skipped).take(rows).collect();
    let mut lines = vec![traffic_summary(top), topic_summary(top, skipped, shown.len())];

    let names: Vec<_> = shown.iter().map(|topic| name(topic)).collect();
    let layout = Layout::new(&names, width);
    let heading = |text, order| format!("{}{text}", if order == top.order { "*" } else { "" });
    let figure_heading = |column: &Column| heading(column.heading, column.order);
    lines.push(layout.line(&heading("TOPIC", Order::Topic), figure_heading, "LAST PAYLOAD"));
    for (topic, name) in shown.iter().zip(&names) {
        lines.push(layout.line(name, |column| (column.cell)(topic), &preview(topic)));
    }
    if top.topics.len() == 0 {
        lines.push(match top.socket.has_peer() {
            true => "Connected, and no message has come yet.".into(),
            false => format!("Waiting for a publisher on {}", top.endpoints),
        });
    }
    lines.iter().map(|line| fitted(line, width)).collect()
}

fn traffic_summary(top: &Top) -> String {
    let publishers = match top.socket.connected_peers() {
        0 => "not connected".to_owned(),
        count => counted(count, "publisher").to_string(),
    };
    let traffic = &top.topics.traffic;
    format!(
        "{publishers}, {} msg/s, {}/s, {} in all, on {}",
        number(traffic.messages_per_second),
        bytes(traffic.bytes_per_second),
        number(traffic.messages as f64),
        top.endpoints
    )
}

fn topic_summary(top: &Top, skipped: usize, shown: usize) -> String {
    let mut summary = counted(top.topics.len() as u64, "topic").to_string();
    if let hidden @ 1.. = top.topics.len() - shown {
        summary += &format!(", {hidden} not shown");
    }
    if skipped > 0 {
        summary += &format!(" ({skipped} above)");
    }
    if let evicted @ 1.. = top.topics.evicted {
        summary += &format!(", {evicted} evicted (see --max-topics)");
    }
    if let missed @ 1.. = top.socket.stats().missed() {
        summary += &format!("; missed {}", counted(missed, "message"));
    }
    summary
}

struct Layout {
    name_width: usize,
    figures: &'static [Column],
}

impl Layout {
    fn new(names: &[String], width: usize) -> Self {
        let fitting = width.saturating_sub(2 * TEXT_WIDTH) / (1 + FIGURE_WIDTH);
        let figures = &FIGURES[..fitting.clamp(1, FIGURES.len())];
        let room = width.saturating_sub(figures.len() * (1 + FIGURE_WIDTH));
        let most = (room / 2).max(room.min(TEXT_WIDTH));
        let widest = names.iter().map(|name| name.unicode_truncate(usize::MAX).1).max();
        Self { name_width: widest.unwrap_or(0).max(TEXT_WIDTH).min(most), figures }
    }

    fn line(&self, name: &str, figure: impl Fn(&Column) -> String, preview: &str) -> String {
        let name = fitted(name, self.name_width);
        let mut line = name.unicode_pad(self.name_width, Alignment::Left, true).into_owned();
        line.extend(self.figures.iter().map(|it| format!(" {:>FIGURE_WIDTH$}", figure(it))));
        if !preview.is_empty() {
            line.extend([GAP, preview]);
        }
        line
    }
}

/// `text` made harmless, in at most `width` columns.
pub fn fitted(text: &str, width: usize) -> String {
    let text = harmless::text(text);
    match width.checked_sub(1) {
        _ if text.unicode_truncate(width).0.len() == text.len() => text,
        Some(room) => format!("{}{CUT}", text.unicode_truncate(room).0),
        None => String::new(),
    }
}

/// `text` made harmless, in as many lines as it needs.
pub fn wrapped(text: &str, width: usize) -> Vec<String> {
    let text = harmless::text(text);
    let mut rest = text.as_str();
    let next_line = || {
        let line = rest.unicode_truncate(width).0;
        rest = &rest[line.len()..];
        (!line.is_empty()).then(|| line.to_owned())
    };
    iter::from_fn(next_line).collect()
}

fn name(topic: &Topic) -> String {
    match &*topic.name {
        [] => "(empty)".to_owned(),
        name => harmless::frame(name) + if topic.name_left_out > 0 { CUT } else { "" },
    }
}

fn preview(Topic { last, .. }: &Topic) -> String {
    let frames: Vec<_> = last.preview.iter().map(|frame| harmless::frame(frame)).collect();
    frames.join(" | ") + if last.preview_left_out > 0 { CUT } else { "" }
}

fn number(value: f64) -> String {
    scaled(value, 1000.0, ["", "k", "M", "G", "T"])
}

fn bytes(value: f64) -> String {
    scaled(value, 1024.0, [" B", " KiB", " MiB", " GiB", " TiB"])
}

/// At most three digits, in the first unit that allows it.
fn scaled(mut value: f64, step: f64, units: [&str; 5]) -> String {
    let mut unit = 0;
    while value >= 999.5 && unit + 1 < units.len() {
        (value, unit) = (value / step, unit + 1);
    }
    let decimals = usize::from(value < 9.95 && (unit > 0 || value.fract() > 0.0));
    format!("{value:.decimals$}{}", units[unit])
}

fn age(age: Duration) -> String {
    match age.as_secs() {
        0..10 => format!("{:.1} s", age.as_secs_f64()),
        seconds @ 10..120 => format!("{seconds} s"),
        seconds @ 120..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_characters_are_cut_by_columns() {
        let cuts = [0, 1, 4, 5, 6].map(|width| fitted("日本語", width));
        assert_eq!(cuts, ["", "…", "日…", "日本…", "日本語"]);
    }

    #[test]
    fn figures_keep_to_three_digits() {
        assert_eq!(
            [0., 0.25, 999., 999.6, 123_456.].map(number),
            ["0", "0.2", "999", "1.0k", "123k"]
        );
        assert_eq!([5., 1000., 1048576.].map(bytes), ["5 B", "1.0 KiB", "1.0 MiB"]);
    }
}
