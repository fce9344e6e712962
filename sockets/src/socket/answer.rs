//! What only SERVER and PEER can do.

use std::fmt::Display;

use super::{Socket, parse_endpoint};
use crate::kind::{self, Answers};
use crate::{AttachError, IntoFrame, PeerId, SendError, link};

impl<K: Answers> Socket<K> {
    /// [Sends](Self::send) a frame to one peer, waiting while that is full. Fails with
    /// [`Unroutable`](SendError::Unroutable) once it has left. The other ways to send take a message
    /// [with its peer](crate::Message::with_peer).
    ///
    /// ```
    /// # async fn serve(server: zestmq::Server) -> Result<(), Box<dyn std::error::Error>> {
    /// let request = server.recv().await?;
    /// if let Some(client) = request.peer() {
    ///     server.send_to(client, request[0].to_ascii_uppercase()).await?;
    /// }
    /// # Ok(()) }
    /// ```
    ///
    /// # Cancel safety
    ///
    /// As for `send`.
    pub fn send_to(
        &self,
        peer: PeerId,
        frame: impl IntoFrame,
    ) -> impl Future<Output = Result<(), SendError>> {
        self.send(self.core.pool.message_of(frame).with_peer(peer))
    }
}

impl Socket<kind::Peer> {
    /// Like [`connect`](Self::connect), and returns the peer's id. That lasts through redials, and can be
    /// sent to at once unless [`immediate`](crate::Options::immediate) is set.
    pub fn connect_peer(&self, endpoint: impl Display) -> Result<PeerId, AttachError> {
        link::connect(&self.core, parse_endpoint(endpoint)?, None, |options| options)
    }
}
