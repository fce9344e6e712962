//! An `rpc::Client` whose servers come and go. Every call is answered rightly, or fails and says so.

use std::cell::RefCell;
use std::time::Duration;

use futures::future::{join, join_all};
use tokio::time::{Instant, sleep, timeout_at};
use zestmq::SocketType::Router;
use zestmq::rpc::{Client, Server};
use zestmq_tests::{Place, frames};

use crate::mixed::Library::Libzmq;
use crate::mixed::{Soak, places};
use crate::numbered::{identify, numbered};

const CALLERS: usize = 4;

impl Soak {
    pub async fn calls(&self) {
        let (client, places) = (Client::with_options(self.options()), places());
        for place in &places {
            client.bind(place).await.unwrap();
        }
        client.set_attempts(3);
        let end = Instant::now() + self.length;
        let callers = join_all([(); CALLERS].map(|()| timeout_at(end, self.call(&client))));
        let ours = join_all([(); 2].map(|()| self.serve_and_die(&places, end)));
        join(callers, join(ours, self.echo_and_die(&places[0], end))).await;

        let stats = client.call_stats();
        assert_eq!((stats.waiting(), stats.in_flight()), (0, 0), "{stats:?}");
        assert_eq!(stats.started(), stats.answered() + stats.failed() + stats.cancelled());
        self.chance.count("calls repeated", stats.repeated());
        self.chance.count("calls failed", stats.failed());
        assert!(self.chance.count("calls checked", 0) > 0, "no call was answered");
        _ = client.close().await;
    }

    async fn call(&self, client: &Client) {
        let (id, numbers) = (self.chance.count("nodes started", 1) as u32, RefCell::new(0..));
        let attempt = async || {
            let request = numbered(id, numbers.borrow_mut().next().unwrap());
            let Ok(reply) = client.call(request.clone()).await else { return };
            let reply = frames(reply.frames());
            assert!(reply == request, "{:?} answered {:?}", identify(&reply), identify(&request));
            self.chance.count("calls checked", 1);
        };
        self.paced(u32::MAX, async |_| self.chance.cancel_or_persist(true, attempt).await).await;
    }

    async fn serve_and_die(&self, places: &[Place], end: Instant) {
        while Instant::now() < end {
            let server = Server::with_options(self.options());
            server.connect(&places[self.chance.below(places.len())]).unwrap();
            let serve = async {
                while let Some(request) = server.next().await {
                    sleep(self.chance.time_below(Duration::from_millis(3))).await;
                    let answer = frames(request.frames());
                    let _client_has_gone = request.reply(answer).await;
                }
            };
            let _ = timeout_at(end.min(Instant::now() + self.lifetime()), serve).await;
            _ = server.close().await;
            let stats = server.request_stats();
            assert_eq!(stats.taken(), stats.answered() + stats.unanswered(), "{stats:?}");
            self.chance.count("zestmq sockets ended", 1);
        }
    }

    async fn echo_and_die(&self, place: &Place, end: Instant) {
        while Instant::now() < end {
            let node = self.open((Libzmq, Router), false, false).await;
            node.connect(place.endpoint()).await;
            let death = end.min(Instant::now() + self.lifetime());
            let _ = timeout_at(death, self.echo(&node, 0)).await;
            self.chance.end(node).await;
        }
    }
}
