//! Methods whose arguments, replies and errors are your own types. Needs the `serde` feature.
//!
//! ```
//! use zestmq::rpc::typed::{Error, Handlers, Method};
//! use zestmq::rpc::{Client, Server};
//!
//! const DIVIDE: Method<(u32, u32), u32, String> = Method::new("divide");
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let (client, server) = (Client::new(), Server::new());
//! client.connect(server.bind("tcp://127.0.0.1:0").await?)?;
//! let handlers = Handlers::new().call(DIVIDE, async |_, (a, b)| a.checked_div(b).ok_or("by zero".into()));
//! tokio::spawn(async move { handlers.serve(&server).await });
//!
//! assert_eq!(DIVIDE.call(&client, &(6, 3)).await?, 2);
//! assert!(matches!(DIVIDE.call(&client, &(6, 0)).await, Err(Error::Method(_))));
//! # Ok(()) }
//! ```
//!
//! A request's frames are the method's name, its argument as JSON, and then the name and the value of each header.
//! A reply is one frame of JSON. So a plain REQ can call a method, and a plain REP can answer one.

mod calling;
mod handlers;

use std::fmt;
use std::marker::PhantomData;

pub use calling::{Call, Error, Replies};
pub use handlers::Handlers;

/// The [code](super::Failure::code) with which a server declines an argument that is not of the method's type.
pub const BAD_ARGUMENT: u32 = 400;
/// The code with which it declines a method that it has no handler for.
pub const UNKNOWN_METHOD: u32 = 404;
/// The code of a method's own error, whose JSON is the [message](super::Failure::message).
pub const METHOD_ERROR: u32 = 422;

/// A method's name, and the types of its argument, of each reply and of its error. Both ends share it, as a constant.
pub struct Method<A, R, E> {
    name: &'static str,
    types: Types<(A, R, E)>,
}

/// It holds none of them, so it is `Send` and `Unpin` whatever they are.
type Types<T> = PhantomData<fn() -> T>;

impl<A, R, E> Method<A, R, E> {
    /// The method that both ends know by this name.
    pub const fn new(name: &'static str) -> Self {
        Self { name, types: PhantomData }
    }
}

impl<A, R, E> Clone for Method<A, R, E> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A, R, E> Copy for Method<A, R, E> {}

impl<A, R, E> fmt::Debug for Method<A, R, E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Method").field(&self.name).finish()
    }
}

impl super::Incoming {
    /// The value of a typed call's first [header](Call::header) of this name, if that is text. Needs the
    /// `serde` feature.
    pub fn header(&self, name: &str) -> Option<&str> {
        let index = (2..self.len()).step_by(2).find(|&index| &self[index] == name.as_bytes())?;
        self.text(index + 1).ok()
    }
}
