//! Numbered records.

use std::ops::Range;

pub const COUNT: usize = 20_000;

pub fn numbers(range: Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

/// One line for each number.
pub fn lines(range: Range<usize>) -> String {
    numbers(range).join("\n") + "\n"
}

/// One line for each of [`COUNT`] numbers, so wide that a pipe holds few of them.
pub fn wide_lines() -> String {
    (0..COUNT).map(|number| format!("{number:0100}\n")).collect()
}

#[track_caller]
pub fn assert_each_once(mut numbers: Vec<usize>) {
    numbers.sort();
    assert!(numbers.iter().copied().eq(0..COUNT), "there are {}", numbers.len());
}
