//! The methods that every kind of socket has, for the handles that are not a `Socket`.

/// Gives them, and `Debug`, to a type that has the field `closer`. Each calls its namesake on `Socket`.
macro_rules! shared_methods {
    ($type:ident) => {
        /// What every socket can do. Each link leads to the details, and to what cancelling does.
        impl $type {
            pub(crate) fn untyped(&self) -> $crate::socket::Untyped {
                $crate::Socket::handle_of(&self.closer)
            }

            /// [Listens](crate::Socket::bind) on an endpoint, and returns it with any `*` resolved.
            /// Waits only for a host name to resolve.
            pub async fn bind(
                &self,
                endpoint: impl std::fmt::Display,
            ) -> Result<$crate::Endpoint, $crate::AttachError> {
                self.untyped().bind(endpoint).await
            }

            /// Like [`bind`](Self::bind), with [options of its own](crate::Socket::bind_with).
            pub async fn bind_with(
                &self,
                endpoint: impl std::fmt::Display,
                change: impl FnOnce($crate::Options) -> $crate::Options,
            ) -> Result<$crate::Endpoint, $crate::AttachError> {
                self.untyped().bind_with(endpoint, change).await
            }

            /// [Accepts connections](crate::Socket::adopt) from a socket that already listens.
            pub fn adopt(
                &self,
                listener: impl Into<zestmq_transport::OwnedSocket>,
            ) -> Result<$crate::Endpoint, $crate::AttachError> {
                self.untyped().adopt(listener)
            }

            /// [Starts to connect](crate::Socket::connect), and returns at once. It dials and redials
            /// in the background.
            pub fn connect(
                &self,
                endpoint: impl std::fmt::Display,
            ) -> Result<(), $crate::AttachError> {
                self.untyped().connect(endpoint)
            }

            /// Like [`connect`](Self::connect), with [options of its own](crate::Socket::connect_with).
            pub fn connect_with(
                &self,
                endpoint: impl std::fmt::Display,
                change: impl FnOnce($crate::Options) -> $crate::Options,
            ) -> Result<(), $crate::AttachError> {
                self.untyped().connect_with(endpoint, change)
            }

            /// [Stops listening](crate::Socket::unbind). The address is free when this returns.
            pub fn unbind(
                &self,
                endpoint: impl std::fmt::Display,
            ) -> Result<(), $crate::DetachError> {
                self.untyped().unbind(endpoint)
            }

            /// [Undoes](crate::Socket::disconnect) every `connect` to this endpoint, without waiting.
            pub fn disconnect(
                &self,
                endpoint: impl std::fmt::Display,
            ) -> Result<(), $crate::DetachError> {
                self.untyped().disconnect(endpoint)
            }

            /// [Ends one peer's connection](crate::Socket::disconnect_peer) at once. Returns false if
            /// the peer has none.
            pub fn disconnect_peer(&self, peer: $crate::PeerId) -> bool {
                self.untyped().disconnect_peer(peer)
            }

            /// [Closes](crate::Socket::close) it and all its clones, and waits at most the linger time
            /// for what was sent.
            pub async fn close(&self) -> $crate::CloseReport {
                self.untyped().close().await
            }

            /// The messages so far, including those of peers who have left.
            pub fn stats(&self) -> $crate::Stats {
                self.untyped().stats()
            }

            /// Every connected peer, and every `connect` that is waiting for one.
            pub fn peers(&self) -> Vec<$crate::Peer> {
                self.untyped().peers()
            }

            /// One of the [`peers`](Self::peers), unless it has left.
            pub fn peer(&self, id: $crate::PeerId) -> Option<$crate::Peer> {
                self.untyped().peer(id)
            }

            /// [Waits](crate::Socket::wait_for_peers) until at least `count` peers are connected.
            pub async fn wait_for_peers(&self, count: usize) -> Result<(), $crate::Closed> {
                self.untyped().wait_for_peers(count).await
            }

            /// The connection events from now on. Each call gets its own copy of them.
            pub fn events(&self) -> $crate::Events {
                self.untyped().events()
            }

            /// The current options.
            pub fn options(&self) -> $crate::Options {
                self.untyped().options()
            }

            /// [Changes some options](crate::Socket::update_options), and keeps the others.
            pub fn update_options(&self, change: impl FnOnce($crate::Options) -> $crate::Options) {
                self.untyped().update_options(change);
            }

            /// [Reports](crate::Socket::export_metrics) its counters and events to the `metrics` crate.
            #[cfg(feature = "metrics")]
            pub fn export_metrics(
                &self,
                name: impl Into<String>,
            ) -> Result<(), $crate::AttachError> {
                self.untyped().export_metrics(name)
            }
        }

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                let socket_type = self.closer.0.kind.socket_type;
                f.debug_struct(stringify!($type))
                    .field("type", &socket_type)
                    .finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use shared_methods;
