//! Forwarding between any two sockets, the caller's own types included.

use futures::future::{Either, select};

use crate::{CaptureSocket, SocketRecv, SocketSend, ZmqResult};

/// Sends on each socket what the other receives, after giving `capture` a copy. It ends only with
/// the first error. Cancelling it loses the message in hand, if there is one.
pub async fn proxy<Frontend: SocketSend + SocketRecv, Backend: SocketSend + SocketRecv>(
    mut frontend: Frontend,
    mut backend: Backend,
    mut capture: Option<Box<dyn CaptureSocket>>,
) -> ZmqResult<()> {
    // Each side in turn is asked first, so that a busy one cannot starve the other.
    loop {
        forward_one(&mut frontend, &mut backend, &mut capture).await?;
        forward_one(&mut backend, &mut frontend, &mut capture).await?;
    }
}

async fn forward_one(
    first: &mut (impl SocketSend + SocketRecv),
    second: &mut (impl SocketSend + SocketRecv),
    capture: &mut Option<Box<dyn CaptureSocket>>,
) -> ZmqResult<()> {
    let (message, is_from_first) = match select(first.recv(), second.recv()).await {
        Either::Left((received, _)) => (received?, true),
        Either::Right((received, _)) => (received?, false),
    };
    if let Some(capture) = capture {
        capture.send(message.clone()).await?;
    }
    if is_from_first { second.send(message).await } else { first.send(message).await }
}
