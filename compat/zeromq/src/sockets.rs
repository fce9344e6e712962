//! The socket types, and the halves of those that split.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::channel::mpsc;
use zestmq::Subscription;
use zestmq::kind::{self, Kind};

use crate::backend::{Backend, Binding};
use crate::{
    CaptureSocket, Endpoint, IS_0_6, MultiPeerBackend, Socket, SocketBackend, SocketEvent,
    SocketOptions, SocketRecv, SocketSend, SocketType, ZmqError, ZmqMessage, ZmqResult,
};

/// Closes the socket when it is dropped, even if the caller has kept the backend.
struct Owner<K: Kind> {
    backend: Arc<Backend<K>>,
    binds: HashMap<Endpoint, Binding>,
}

impl<K: Kind> Drop for Owner<K> {
    fn drop(&mut self) {
        self.backend.shutdown();
    }
}

macro_rules! sockets {
    ($($(#[$doc:meta])* $name:ident: $kind:ident, $type:ident $(, $field:ident: $state:ty)?;)*) => {$(
        $(#[$doc])*
        pub struct $name {
            owner: Owner<kind::$kind>,
            $($field: $state,)?
        }

        impl Socket for $name {
            fn with_options(options: SocketOptions) -> Self {
                let backend = Backend::new(SocketType::$type, options);
                let owner = Owner { backend, binds: HashMap::new() };
                Self { owner, $($field: Default::default(),)? }
            }

            fn backend(&self) -> Arc<dyn MultiPeerBackend> {
                self.owner.backend.clone()
            }

            fn binds(&mut self) -> &mut HashMap<Endpoint, Binding> {
                &mut self.owner.binds
            }

            fn monitor(&mut self) -> mpsc::Receiver<SocketEvent> {
                self.owner.backend.new_monitor()
            }
        }
    )*};
}

sockets! {
    /// Sends to its peers in turn. Waits while all are full, and hands the message back if there
    /// are none.
    PushSocket: Push, PUSH;
    /// Receives from its peers in turn.
    PullSocket: Pull, PULL;
    /// Sends each message to its subscribers. A full one misses it in 0.7, and is awaited in 0.6.
    PubSocket: Pub, PUB;
    /// Receives the topics that it subscribed to.
    SubSocket: Sub, SUB;
    /// A publisher that waits for full subscribers, and receives every subscription as a message.
    XPubSocket: XPub, XPUB;
    /// A subscriber that can send subscriptions, and other messages, which a full peer misses.
    XSubSocket: XSub, XSUB;
    /// Sends a request as PUSH would, then receives the reply, or an error if that peer leaves.
    ReqSocket: Req, REQ, turn: Turn;
    /// Answers the request that it received last. The reply is dropped if that peer is gone or full.
    RepSocket: Rep, REP;
    /// Sends like PUSH and receives like PULL.
    DealerSocket: Dealer, DEALER;
    /// Puts the sender's identity before each message that it receives, and sends to the peer that
    /// the first frame names. Waits while that peer is full, and fails if there is none.
    RouterSocket: Router, ROUTER;
}

macro_rules! halves {
    ($($whole:ident: $kind:ident => $(#[$derive:meta])? $sender:ident, $receiver:ident;)*) => {$(
        #[doc = concat!("The half of a [`", stringify!($whole), "`] that sends.")]
        $(#[$derive])?
        pub struct $sender {
            owner: Arc<Owner<kind::$kind>>,
        }

        #[doc = concat!("The half of a [`", stringify!($whole), "`] that receives.")]
        pub struct $receiver {
            owner: Arc<Owner<kind::$kind>>,
        }

        impl $whole {
            /// Lets different tasks send and receive. The socket is open while either half lives.
            pub fn split(self) -> ($sender, $receiver) {
                let owner = Arc::new(self.owner);
                ($sender { owner: Arc::clone(&owner) }, $receiver { owner })
            }
        }
    )*};
}

halves! {
    DealerSocket: Dealer => DealerSendHalf, DealerRecvHalf;
    RouterSocket: Router => #[derive(Clone)] RouterSendHalf, RouterRecvHalf;
}

macro_rules! receivers {
    ($($name:ident),*) => {$(
        #[async_trait]
        impl SocketRecv for $name {
            #[inline]
            async fn recv(&mut self) -> ZmqResult<ZmqMessage> {
                self.owner.backend.recv().await
            }
        }
    )*};
}

receivers!(PullSocket, SubSocket, XPubSocket, XSubSocket, RepSocket);
receivers!(DealerSocket, DealerRecvHalf, RouterSocket, RouterRecvHalf);

macro_rules! senders {
    ($method:ident: $($name:ident),*) => {$(
        #[async_trait]
        impl SocketSend for $name {
            #[inline]
            async fn send(&mut self, message: ZmqMessage) -> ZmqResult<()> {
                self.owner.backend.$method(message).await
            }
        }
    )*};
}

senders!(deal: PushSocket, DealerSocket, DealerSendHalf);
senders!(broadcast: PubSocket, XPubSocket, XSubSocket);
senders!(route: RouterSocket, RouterSendHalf);
senders!(send: RepSocket);

impl CaptureSocket for PushSocket {}
impl CaptureSocket for PubSocket {}
impl CaptureSocket for XPubSocket {}
impl CaptureSocket for DealerSocket {}
impl CaptureSocket for DealerSendHalf {}

macro_rules! subscribers {
    ($($name:ident),*) => {$(
        impl $name {
            /// Asks every publisher, present and future, for messages that start with `topic`.
            pub async fn subscribe(&mut self, topic: &str) -> ZmqResult<()> {
                self.owner.backend.subscribe(Subscription::Subscribe(topic.as_bytes()))
            }

            /// Undoes one `subscribe` to this topic.
            pub async fn unsubscribe(&mut self, topic: &str) -> ZmqResult<()> {
                self.owner.backend.subscribe(Subscription::Cancel(topic.as_bytes()))
            }
        }
    )*};
}

subscribers!(SubSocket, XSubSocket);

/// What a REQ may do next. The engine is relaxed, and leaves this rule to the socket.
#[derive(Default, PartialEq)]
enum Turn {
    #[default]
    Send,
    Receive,
}

#[async_trait]
impl SocketSend for ReqSocket {
    async fn send(&mut self, message: ZmqMessage) -> ZmqResult<()> {
        if self.turn != Turn::Send {
            let reason = "the last request still awaits its reply";
            return Err(ZmqError::ReturnToSender { reason, message });
        }
        self.owner.backend.deal(message).await?;
        self.turn = Turn::Receive;
        Ok(())
    }
}

#[async_trait]
impl SocketRecv for ReqSocket {
    async fn recv(&mut self) -> ZmqResult<ZmqMessage> {
        if self.turn != Turn::Receive {
            return Err(ZmqError::Other("no request awaits a reply"));
        }
        // Users of 0.6 send again after a timeout, and users of 0.7 receive again.
        if IS_0_6 {
            self.turn = Turn::Send;
        }
        let reply = self.owner.backend.reply().await;
        self.turn = Turn::Send;
        reply
    }
}
