//! The limits on what is sent apply to a message as its peer will see it, and every close has an end.

use std::time::Duration;

use tokio::net::TcpStream;
use zestmq::{DropReason, Limit, Options, Rep, Req, SendError, StreamSocket};
use zestmq_tests::{Place, both_flavours, until};

both_flavours!(
    the_envelope_counts_against_max_frames,
    a_stream_that_hangs_up_lingers_no_longer_than_any_close
);

async fn the_envelope_counts_against_max_frames() {
    let options = Options::default().max_frames(3);
    let (req, rep) = (Req::with_options(options.clone()), Rep::with_options(options));
    req.connect(rep.bind(Place::tcp()).await.unwrap()).unwrap();
    let too_large = Err(SendError::TooLarge(["a", "b", "c"].into(), Limit::Frames(3)));
    assert_eq!(req.send(["a", "b", "c"]).await, too_large);
    req.send(["a", "b"]).await.unwrap();
    assert_eq!(rep.recv().await.unwrap().len(), 2);
    assert_eq!(rep.send(["a", "b", "c"]).await, too_large);
    rep.send(["a", "b"]).await.unwrap();
    assert_eq!(req.recv().await.unwrap().len(), 2);
}

async fn a_stream_that_hangs_up_lingers_no_longer_than_any_close() {
    let stream = StreamSocket::with_options(Options::default().linger(Duration::from_millis(50)));
    let port = stream.bind("tcp://127.0.0.1:0").await.unwrap().port().unwrap();
    let _never_reads = TcpStream::connect(("127.0.0.1", port)).await.unwrap();
    let id = stream.recv().await.unwrap()[0].to_vec();
    stream.send((&id, vec![0; 32 << 20])).await.unwrap();
    stream.send((&id, "")).await.unwrap();
    until(|| stream.stats().dropped_for(DropReason::Linger).messages() == 1).await;
}
