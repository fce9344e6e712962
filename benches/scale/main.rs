//! What a socket spends on very many peers, and on very many topics.
//!
//!     tests/run --setup && cargo run --release -p zestmq-benches --features libzmq --example scale

mod peers;
mod topics;
#[path = "../../tests/soak/usage.rs"]
#[expect(dead_code, reason = "only the soak looks for leaks")]
mod usage;

#[tokio::main(flavor = "current_thread")]
async fn main() {
    peers::run(&[100, 1000, 10_000]).await;
    topics::run(1_000_000).await;
}
