use std::future::poll_fn;
use std::io::{ErrorKind, IoSlice};

use zestmq_transport::Stream;

use crate::{bind, link, read, write};

async fn links() -> [(Stream, Stream); 2] {
    [
        link(&mut bind("tcp://127.0.0.1:0").await.unwrap()).await,
        link(&mut bind("ipc://*").await.unwrap()).await,
    ]
}

#[tokio::test]
async fn a_read_appends_within_the_limit_and_the_capacity() {
    for (near, mut far) in links().await {
        write(&near, b"abcdefghijklmnop").await.unwrap();
        let mut buffer = Vec::with_capacity(8);
        buffer.push(b'>');
        for (limit, outcome) in [(3, Ok(3)), (100, Ok(4)), (100, Err(ErrorKind::InvalidInput))] {
            let read = poll_fn(|cx| far.reader.poll_read(cx, &mut buffer, limit)).await;
            assert_eq!(read.map_err(|error| error.kind()), outcome);
        }
        assert_eq!((&buffer[..], buffer.capacity()), (&b">abcdefg"[..], 8));
    }
}

#[tokio::test]
async fn reading_now_needs_no_turn_of_the_runtime() {
    for (near, mut far) in links().await {
        let mut buffer = Vec::with_capacity(8);
        assert!(far.reader.read_now(&mut buffer, 8).is_pending());
        write(&near, b"now").await.unwrap();
        assert!((0..1_000_000).any(|_| far.reader.read_now(&mut buffer, 8).is_ready()));
        assert_eq!(buffer, b"now");
    }
}

#[tokio::test]
async fn any_thread_may_write_any_number_of_slices() {
    for (near, mut far) in links().await {
        let write = || near.writer.try_write(&[IoSlice::new(b"x"); 3000]).unwrap();
        let written = std::thread::scope(|scope| scope.spawn(write).join().unwrap());
        assert_eq!(read(&mut far, 3000).await, vec![b'x'; written]);
    }
}

#[tokio::test]
async fn a_full_stream_becomes_writable_when_it_is_read() {
    for (near, mut far) in links().await {
        let mut unread = 0;
        while let Ok(written) = near.writer.try_write(&[IoSlice::new(&[0; 1 << 16])]) {
            unread += written;
        }
        assert!(poll_fn(|cx| near.writer.poll_writable(cx).is_pending().into()).await);
        while unread > 0 {
            unread -= read(&mut far, 1 << 16).await.len();
        }
        assert_eq!(write(&near, b"more").await.unwrap(), 4);
    }
}

#[tokio::test]
async fn shutdown_ends_one_direction() {
    for (mut near, mut far) in links().await {
        near.writer.shutdown();
        assert_eq!(read(&mut far, 8).await, b"");
        write(&far, b"reply").await.unwrap();
        assert_eq!(read(&mut near, 8).await, b"reply");
        let late = write(&near, b"late").await.unwrap_err();
        const WSAESHUTDOWN: i32 = 10058;
        assert!(late.kind() == ErrorKind::BrokenPipe || late.raw_os_error() == Some(WSAESHUTDOWN));
    }
}

#[tokio::test]
async fn the_stream_ends_only_when_both_halves_are_gone() {
    for (near, mut far) in links().await {
        drop(near.writer);
        assert!(far.reader.read_now(&mut Vec::with_capacity(1), 1).is_pending());
        drop(near.reader);
        assert_eq!(read(&mut far, 8).await, b"");
    }
}

#[tokio::test]
async fn a_hang_up_shows_behind_unread_data() {
    for (near, mut far) in links().await {
        write(&near, b"unread").await.unwrap();
        assert_eq!(read(&mut far, 1).await, b"u");
        let mut hung_up = Box::pin(far.writer.hung_up());
        assert!(poll_fn(|cx| hung_up.as_mut().poll(cx).is_pending().into()).await);
        // Wine sees no orderly end behind unread data. `without_linux` is tested with one on Linux.
        let is_reset = cfg!(windows) && far.address.ip().is_some();
        is_reset.then(|| near.writer.reset_on_close());
        drop(near);
        hung_up.await;
        assert!(is_reset || read(&mut far, 8).await == b"nread");
    }
}
