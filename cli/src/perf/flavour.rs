//! The asynchronous and the blocking API behind one face, so that each role is written once.

use std::thread;

use anyhow::{Result, anyhow};
use futures::executor::block_on;
use zestmq::kind::{Kind, Pub, Receives, Sends};
use zestmq::{
    AttachError, CloseReport, Closed, Endpoint, IntoMessage, Message, Options, RecvError, SendError,
};

pub trait Flavour: 'static {
    type Socket<K: Kind>: Send + Sync + 'static;

    fn open<K: Kind>(options: Options) -> Self::Socket<K>;

    /// For the methods that never wait.
    fn common<K: Kind>(socket: &Self::Socket<K>) -> &zestmq::Socket<K>;

    fn bind<K: Kind>(
        socket: &Self::Socket<K>,
        endpoint: &str,
    ) -> impl Future<Output = Result<Endpoint, AttachError>> + Send;

    fn send<K: Sends>(
        socket: &Self::Socket<K>,
        message: impl IntoMessage + Send,
    ) -> impl Future<Output = Result<K::Sent, SendError>> + Send;

    fn recv<K: Receives>(
        socket: &Self::Socket<K>,
    ) -> impl Future<Output = Result<Message, RecvError>> + Send;

    fn wait_for_subscribers(
        socket: &Self::Socket<Pub>,
        topic: &[u8],
        count: usize,
    ) -> impl Future<Output = Result<(), Closed>> + Send;

    fn close<K: Kind>(socket: &Self::Socket<K>) -> impl Future<Output = CloseReport> + Send;

    /// Starts `job` beside the caller.
    fn spawn<T: Send + 'static>(
        job: impl Future<Output = Result<T>> + Send + 'static,
    ) -> impl Future<Output = Result<T>> + Send;
}

pub struct Async;

impl Flavour for Async {
    type Socket<K: Kind> = zestmq::Socket<K>;

    fn open<K: Kind>(options: Options) -> Self::Socket<K> {
        zestmq::Socket::with_options(options)
    }

    fn common<K: Kind>(socket: &Self::Socket<K>) -> &zestmq::Socket<K> {
        socket
    }

    async fn bind<K: Kind>(socket: &Self::Socket<K>, at: &str) -> Result<Endpoint, AttachError> {
        socket.bind(at).await
    }

    fn send<K: Sends>(
        socket: &Self::Socket<K>,
        message: impl IntoMessage + Send,
    ) -> impl Future<Output = Result<K::Sent, SendError>> + Send {
        socket.send(message)
    }

    fn recv<K: Receives>(
        socket: &Self::Socket<K>,
    ) -> impl Future<Output = Result<Message, RecvError>> + Send {
        socket.recv()
    }

    async fn wait_for_subscribers(
        socket: &Self::Socket<Pub>,
        topic: &[u8],
        count: usize,
    ) -> Result<(), Closed> {
        socket.wait_for_subscribers(topic, count).await
    }

    async fn close<K: Kind>(socket: &Self::Socket<K>) -> CloseReport {
        socket.close().await
    }

    fn spawn<T: Send + 'static>(
        job: impl Future<Output = Result<T>> + Send + 'static,
    ) -> impl Future<Output = Result<T>> + Send {
        let task = tokio::spawn(job);
        async { task.await? }
    }
}

/// Its futures block, and so are complete at their first poll.
pub struct Blocking;

impl Flavour for Blocking {
    type Socket<K: Kind> = zestmq::blocking::Socket<K>;

    fn open<K: Kind>(options: Options) -> Self::Socket<K> {
        zestmq::blocking::Socket::with_options(options)
    }

    fn common<K: Kind>(socket: &Self::Socket<K>) -> &zestmq::Socket<K> {
        socket
    }

    async fn bind<K: Kind>(socket: &Self::Socket<K>, at: &str) -> Result<Endpoint, AttachError> {
        socket.bind(at)
    }

    async fn send<K: Sends>(
        socket: &Self::Socket<K>,
        message: impl IntoMessage + Send,
    ) -> Result<K::Sent, SendError> {
        socket.send(message)
    }

    async fn recv<K: Receives>(socket: &Self::Socket<K>) -> Result<Message, RecvError> {
        socket.recv()
    }

    async fn wait_for_subscribers(
        socket: &Self::Socket<Pub>,
        topic: &[u8],
        count: usize,
    ) -> Result<(), Closed> {
        socket.wait_for_subscribers(topic, count)
    }

    async fn close<K: Kind>(socket: &Self::Socket<K>) -> CloseReport {
        socket.close()
    }

    fn spawn<T: Send + 'static>(
        job: impl Future<Output = Result<T>> + Send + 'static,
    ) -> impl Future<Output = Result<T>> + Send {
        let thread = thread::spawn(|| block_on(job));
        async { thread.join().map_err(|_| anyhow!("a measuring thread panicked"))? }
    }
}
