//! Small steps that many of these tests take.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::Poll;
use std::time::Duration;

use tokio::task::JoinHandle;
use zestmq::kind::{Kind, Receives, Sends};
use zestmq::{Message, Options, SendError, Socket, Stats, Sub};
pub use zestmq_tests::number;
use zestmq_tests::{Place, until};

pub const KIB: usize = 1 << 10;
pub const MIB: usize = 1 << 20;

/// Both high-water marks at `messages`, and redials that keep no test waiting.
pub fn hwm(messages: usize) -> Options {
    let options = Options::default().send_hwm(messages).recv_hwm(messages);
    options.redial_interval(Duration::from_millis(1)).redial_max(Duration::from_millis(20))
}

/// Kernel buffers that a few messages fill.
pub fn narrow(options: Options) -> Options {
    options.send_buffer(16 * KIB).recv_buffer(16 * KIB)
}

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
    (number.to_string(), zestmq_tests::payload(size)).into()
}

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

/// Polls `future` as far as it goes without waiting.
pub async fn poll_now<F: Future>(mut future: Pin<&mut F>) -> Poll<F::Output> {
    // The first two polls may be spent on letting other tasks run.
    poll_fn(|cx| {
        let ready = (0..3).map(|_| future.as_mut().poll(cx)).find(Poll::is_ready);
        Poll::Ready(ready.unwrap_or(Poll::Pending))
    })
    .await
}

/// Starts `future` and cancels it. Returns whether it had to wait.
pub async fn would_wait(future: impl Future) -> bool {
    poll_now(pin!(future)).await.is_pending()
}

/// Returns once `future` is waiting on a task of its own, which only its own waker can resume.
pub async fn parked<F>(future: F) -> JoinHandle<F::Output>
where
    F: Future<Output: Send> + Send + 'static,
{
    let (started, has_started) = tokio::sync::oneshot::channel();
    let task = tokio::spawn(async move {
        let mut future = pin!(future);
        assert!(poll_now(future.as_mut()).await.is_pending(), "it did not wait");
        started.send(()).unwrap();
        future.await
    });
    has_started.await.unwrap();
    task
}

/// A send that is waiting for room.
pub async fn parked_send<K: Sends>(
    socket: &Socket<K>,
    message: impl zestmq::IntoMessage,
) -> JoinHandle<Result<K::Sent, SendError>> {
    let (socket, message) = (socket.clone(), message.into());
    parked(async move { socket.send(message).await }).await
}

pub async fn bound<K: Kind>(place: &Place, options: Options) -> Socket<K> {
    let socket = Socket::with_options(options);
    socket.bind(place).await.unwrap();
    socket
}

pub fn dialling<K: Kind>(place: &Place, options: Options) -> Socket<K> {
    let socket = Socket::with_options(options);
    socket.connect(place).unwrap();
    socket
}

pub fn subscriber(place: &Place, options: Options, topic: &str) -> Sub {
    let subscriber: Sub = dialling(place, options);
    subscriber.subscribe(topic).unwrap();
    subscriber
}

pub async fn until_connected(socket: &Socket<impl Kind>, count: usize) {
    until(|| socket.peers().iter().filter(|peer| peer.is_connected()).count() == count).await;
}

pub async fn until_unread(socket: &Socket<impl Kind>, count: u64) {
    until(|| socket.stats().unread().messages() == count).await;
}

/// The messages sent, dropped and queued, which must add up to those accepted, bytes and all.
#[track_caller]
pub fn ledger(stats: &Stats) -> [u64; 3] {
    assert_eq!(stats.accepted(), stats.sent() + stats.dropped() + stats.queued(), "{stats:?}");
    [stats.sent(), stats.dropped(), stats.queued()].map(|count| count.messages())
}

/// Lets the runtime do its I/O and run other tasks, `turns` times.
pub async fn yield_times(turns: usize) {
    for _ in 0..turns {
        tokio::task::yield_now().await;
    }
}
