//! Making messages, sending and receiving them, and counting them.

use zestmq::kind::{Kind, Receives, Sends};
use zestmq::{Message, SendError, Socket, Stats};

use crate::{payload, until};

/// The frames as one string, with `|` between them.
pub fn show(frames: impl IntoIterator<Item: AsRef<[u8]>>) -> String {
    let texts = frames.into_iter().map(|frame| frame.as_ref().escape_ascii().to_string());
    texts.collect::<Vec<_>>().join("|")
}

/// The message that [`show`] shows as `text`.
pub fn parts(text: &str) -> Message {
    text.split('|').collect()
}

/// A message of two frames: a number, and `size` bytes.
pub fn numbered(number: usize, size: usize) -> Message {
    (number.to_string(), payload(size)).into()
}

/// The next message, as [`show`] shows it.
pub async fn next(socket: &Socket<impl Receives>) -> String {
    show(socket.recv().await.unwrap().frames())
}

/// The messages that are there now. Over inproc, that is all that was sent.
pub fn waiting(socket: &Socket<impl Receives>) -> Vec<String> {
    std::iter::from_fn(|| socket.try_recv().ok()).map(|message| show(message.frames())).collect()
}

/// Receives the [`numbered`] messages, whole and in order.
pub async fn expect_numbered(
    socket: &Socket<impl Receives>,
    numbers: impl IntoIterator<Item = usize>,
    size: usize,
) {
    for number in numbers {
        assert_eq!(socket.recv().await.unwrap(), numbered(number, size));
    }
}

/// Sends `make(0)`, `make(1)` and so on until one is handed back. Returns how many went.
pub fn fill(socket: &Socket<impl Sends>, make: impl Fn(usize) -> Message) -> usize {
    for count in 0..100_000 {
        if let Err(refusal) = socket.try_send(make(count)) {
            assert_eq!(refusal, SendError::Full(make(count)));
            return count;
        }
    }
    panic!("the socket never filled up");
}

/// Waits until exactly `count` messages are there to be received.
pub async fn until_unread(socket: &Socket<impl Kind>, count: u64) {
    until(|| socket.stats().unread().messages() == count).await;
}

/// The messages sent, dropped and queued, which must add up to those accepted, bytes and all.
#[track_caller]
pub fn ledger(stats: &Stats) -> [u64; 3] {
    assert_eq!(stats.accepted(), stats.sent() + stats.dropped() + stats.queued(), "{stats:?}");
    [stats.sent(), stats.dropped(), stats.queued()].map(|count| count.messages())
}
