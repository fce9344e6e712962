//! Heartbeats against a clock that the test turns.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use zestmq_zmtp::{Beat, Heartbeat};

fn at(second: u64) -> Instant {
    static START: LazyLock<Instant> = LazyLock::new(Instant::now);
    *START + Duration::from_secs(second)
}

fn heartbeat(interval: Option<u64>, timeout: Option<u64>) -> Heartbeat {
    Heartbeat::new(interval.map(Duration::from_secs), timeout.map(Duration::from_secs), at(0))
}

/// Jumps to the next deadline, and returns its second and what is due.
fn next(heartbeat: &mut Heartbeat) -> Option<(u64, Beat)> {
    let deadline = heartbeat.deadline()?;
    assert_eq!(heartbeat.poll(deadline - Duration::from_nanos(1)), None);
    Some(((deadline - at(0)).as_secs(), heartbeat.poll(deadline).unwrap()))
}

#[test]
fn silence_expires_counting_from_the_first_unanswered_ping() {
    let mut beat = heartbeat(Some(10), Some(15));
    assert_eq!(next(&mut beat), Some((10, Beat::Ping)));
    assert_eq!(next(&mut beat), Some((20, Beat::Ping)));
    assert_eq!(next(&mut beat), Some((25, Beat::Expired)));
}

#[test]
fn any_byte_is_an_answer_and_the_timeout_defaults_to_the_interval() {
    let mut beat = heartbeat(Some(10), None);
    assert_eq!(next(&mut beat), Some((10, Beat::Ping)));
    beat.received(at(19));
    assert_eq!(next(&mut beat), Some((20, Beat::Ping)));
    assert_eq!(next(&mut beat), Some((30, Beat::Expired)));
}

#[test]
fn the_peers_ttl_holds_until_anything_else_arrives() {
    let mut beat = heartbeat(None, None);
    beat.received_ping(Duration::ZERO, at(1));
    assert_eq!(next(&mut beat), None);
    beat.received_ping(Duration::from_secs(3), at(2));
    assert_eq!(beat.deadline(), Some(at(5)));
    beat.received(at(4));
    assert_eq!(next(&mut beat), None);
}

#[test]
fn a_paused_reader_keeps_pinging_and_starts_afresh() {
    let mut beat = heartbeat(Some(10), Some(1));
    beat.received_ping(Duration::from_secs(3), at(1));
    beat.set_paused(true, at(2));
    for second in [7, 12, 17] {
        assert_eq!(next(&mut beat), Some((second, Beat::Ping)));
    }
    beat.set_paused(false, at(18));
    assert_eq!(next(&mut beat), Some((21, Beat::Expired)));
}

#[test]
fn a_late_caller_pings_once_and_gives_the_peer_its_full_time() {
    let mut beat = heartbeat(Some(10), Some(5));
    assert_eq!(beat.poll(at(100)), Some(Beat::Ping));
    assert_eq!(next(&mut beat), Some((105, Beat::Expired)));
}

#[test]
fn zero_and_huge_durations_mean_never() {
    for never in [0, u64::MAX] {
        assert_eq!(next(&mut heartbeat(Some(never), Some(1))), None);
        let mut beat = heartbeat(Some(1), Some(never));
        beat.received_ping(Duration::from_secs(never), at(0));
        assert_eq!(next(&mut beat), Some((1, Beat::Ping)));
        assert_eq!(next(&mut beat), Some((2, Beat::Ping)));
    }
}
