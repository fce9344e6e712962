//! The limits on what is sent apply to a message as its peer will see it.

use zestmq::{Limit, Options, Rep, Req, SendError};
use zestmq_tests::{Place, both_flavours};

both_flavours!(the_envelope_counts_against_max_frames,);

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
