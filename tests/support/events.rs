//! Waiting for a zestmq socket's events. Call `events()` before the bind or connect.

use zestmq::{Cause, Event, EventKind, Events};

/// Skips events up to the next whose kind meets `wanted`, and returns that one.
pub async fn wait_for(events: &mut Events, wanted: impl Fn(&EventKind) -> bool) -> Event {
    loop {
        let event = events.recv().await.expect("the socket closed before the event");
        if wanted(event.kind()) {
            return event;
        }
    }
}

/// Waits for the next handshake to complete.
pub async fn ready(events: &mut Events) -> Event {
    wait_for(events, |kind| matches!(kind, EventKind::Ready)).await
}

/// Waits for the next ready connection to end, and says why it did.
pub async fn disconnected(events: &mut Events) -> Cause {
    cause_of(wait_for(events, |kind| matches!(kind, EventKind::Disconnected(_))).await)
}

/// Waits for the next handshake to fail, and says why it did.
pub async fn handshake_failed(events: &mut Events) -> Cause {
    cause_of(wait_for(events, |kind| matches!(kind, EventKind::HandshakeFailed(_))).await)
}

/// Waits for the next attempt to connect to fail, and says why it did.
pub async fn connect_failed(events: &mut Events) -> Cause {
    cause_of(wait_for(events, |kind| matches!(kind, EventKind::ConnectFailed(_))).await)
}

/// Skips to the next event that has a cause.
pub async fn next_failure(events: &mut Events) -> (Cause, Event) {
    loop {
        let event = events.recv().await.unwrap();
        if let Some(cause) = event.cause() {
            return (cause.clone(), event);
        }
    }
}

/// Panics if an event that has come has a cause.
#[track_caller]
pub fn assert_no_failure(events: &mut Events) {
    while let Some(event) = events.try_recv() {
        assert!(event.cause().is_none(), "{event}");
    }
}

fn cause_of(event: Event) -> Cause {
    event.cause().expect("a failure has a cause").clone()
}
