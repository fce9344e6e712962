//! Each scenario runs once on libzmq and once on zestmq, and notes what happens. The other end is
//! a plain connection wherever it can be, so that neither library is on both sides.

mod publishing;
mod queues;
mod routing;
mod subject;

use subject::Library;

/// Both libraries must give the `expected` notes.
async fn alike(scenario: impl AsyncFn(&Library) -> Vec<String>, expected: &[&str]) {
    unlike(scenario, expected, expected).await;
}

/// For the places where zestmq differs on purpose.
async fn unlike(
    scenario: impl AsyncFn(&Library) -> Vec<String>,
    on_libzmq: &[&str],
    on_zestmq: &[&str],
) {
    assert_eq!(scenario(&Library::libzmq()).await, on_libzmq, "libzmq");
    assert_eq!(scenario(&Library::Zestmq).await, on_zestmq, "zestmq");
}
