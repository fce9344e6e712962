//! A frame's owner may do anything when it is dropped, even use the socket that held it.

use std::time::Duration;

use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use zestmq::{Bytes, Options, Pull, Push};
use zestmq_tests::{Place, both_flavours, payload};

both_flavours!(
    written_frames_are_released_under_no_lock,
    dropped_frames_are_released_under_no_lock,
);

/// A pool's buffer, whose return takes every lock of the socket.
struct Pooled {
    bytes: Vec<u8>,
    socket: Push,
    returned: UnboundedSender<()>,
}

impl AsRef<[u8]> for Pooled {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Pooled {
    fn drop(&mut self) {
        self.socket.update_options(|options| options);
        let _may_be_closed = self.socket.try_send(payload(300_000));
        self.returned.send(()).unwrap();
    }
}

/// Sends some, calls `then`, and waits until all have come back.
async fn lend(push: &Push, then: impl AsyncFnOnce()) {
    let (returned, mut returns) = unbounded_channel();
    for size in [5000, 20_000, 3_000_000, 5000] {
        let pooled =
            Pooled { bytes: payload(size), socket: push.clone(), returned: returned.clone() };
        push.send(Bytes::from_owner(pooled)).await.unwrap();
    }
    then().await;
    for _ in 0..4 {
        returns.recv().await;
    }
}

async fn written_frames_are_released_under_no_lock() {
    for place in Place::all() {
        let (push, pull) = (Push::new(), Pull::new());
        push.connect(pull.bind(&place).await.unwrap()).unwrap();
        push.wait_for_peers(1).await.unwrap();
        lend(&push, async || {
            for _ in 0..8 {
                pull.recv().await.unwrap();
            }
        })
        .await;
    }
}

async fn dropped_frames_are_released_under_no_lock() {
    let (push, nobody) =
        (Push::with_options(Options::default().linger(Duration::ZERO)), Place::tcp());
    push.connect(&nobody).unwrap();
    lend(&push, async || push.disconnect(&nobody).unwrap()).await;
    push.connect(&nobody).unwrap();
    lend(&push, async || assert_eq!(push.close().await.unsent(), 4)).await;
}
