//! Two threads talk over PAIR sockets, in a program with no runtime.
//!
//!     cargo run --example blocking_pair

use std::error::Error;
use std::thread;
use std::time::Duration;

use zestmq::blocking::Pair;

type Outcome = Result<(), Box<dyn Error + Send + Sync>>;

fn main() -> Outcome {
    let parent = Pair::new();
    parent.bind("inproc://child")?;

    let child = thread::spawn(|| -> Outcome {
        let socket = Pair::new();
        socket.connect("inproc://child")?;
        let mut message = socket.recv()?;
        message.push("pong");
        Ok(socket.send(message)?)
    });

    parent.send("ping")?;
    println!("{:?}", parent.recv_timeout(Duration::from_secs(5))?);
    child.join().map_err(|_| "the child panicked")?
}
