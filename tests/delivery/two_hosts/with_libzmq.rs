//! zestmq on one host and libzmq on the other, with packet loss and partitions between them.

use std::cell::Cell;
use std::time::Duration;

use futures::future::{join, join_all};
use tokio::time::sleep;
use zestmq::SocketType::{self, Pub, Pull, Push, Sub};
use zestmq::{Cause, Events, Options};
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::{Flavour, isolated, until};

use super::hosts::{self, FAR, NEAR, far_libzmq, lose, packets_lost};
use super::node::{self, Node};
use super::numbered::{identify, numbered};

const PING_MS: i32 = 200;
const TIMEOUT_MS: i32 = 3000;

/// Numbered messages going one way between the hosts.
struct Flow {
    id: u32,
    near: Node,
    far: Node,
    near_sends: bool,
    sent: Cell<u32>,
    /// One more than the number of the latest message to arrive.
    reached: Cell<u32>,
    missing: Cell<u32>,
}

impl Flow {
    /// Every pairing of who sends and who binds, for pipelines and for subscriptions.
    async fn all(heartbeats: bool) -> Vec<Self> {
        let libzmq = far_libzmq();
        let mut flows = Vec::new();
        for types in [[Push, Pull], [Pull, Push], [Pub, Sub], [Sub, Pub]] {
            for near_binds in [true, false] {
                let id = flows.len() as u32;
                flows.push(Self::open(id, &libzmq, types, near_binds, heartbeats).await);
            }
        }
        flows
    }

    async fn open(
        id: u32,
        libzmq: &Libzmq,
        [near_type, far_type]: [SocketType; 2],
        near_binds: bool,
        heartbeats: bool,
    ) -> Self {
        let ping_ms = if heartbeats { PING_MS } else { 0 };
        let options = Options::default()
            .send_hwm(0)
            .heartbeat_interval(Duration::from_millis(ping_ms as u64))
            .heartbeat_timeout(Duration::from_millis(TIMEOUT_MS as u64));
        let settings =
            [("SNDHWM", 0), ("HEARTBEAT_IVL", ping_ms), ("HEARTBEAT_TIMEOUT", TIMEOUT_MS)];
        let near = Node::zestmq(near_type, options);
        let far = Node::libzmq(libzmq.clone(), far_type, &settings).await;
        let (binder, host, dialler) =
            if near_binds { (&near, NEAR, &far) } else { (&far, FAR, &near) };
        let endpoint = format!("tcp://{host}:{}", 5000 + id);
        binder.bind(&endpoint).await;
        dialler.connect(&endpoint).await;
        let (sent, reached, missing) = Default::default();
        Self { id, near, far, near_sends: matches!(near_type, Push | Pub), sent, reached, missing }
    }

    /// Sends and receives for ever. Panics on a damaged, repeated or reordered message.
    async fn run(&self) {
        let (from, to) =
            if self.near_sends { (&self.near, &self.far) } else { (&self.far, &self.near) };
        let send = async {
            loop {
                from.send(numbered(self.id, self.sent.get())).await;
                self.sent.update(|count| count + 1);
                sleep(Duration::from_millis(20)).await;
            }
        };
        let receive = async {
            loop {
                let (source, number) = identify(&to.recv().await.0);
                let due = self.reached.replace(number + 1);
                assert!(source == self.id && number >= due, "flow {source}: {number}, not {due}");
                // A subscriber joins a stream that has already begun.
                if due > 0 {
                    self.missing.update(|count| count + number - due);
                }
            }
        };
        join(send, receive).await;
    }

    fn events(&self) -> Events {
        self.audited().socket.events()
    }

    fn audited(&self) -> &node::Audited {
        let Node::Zestmq(audited) = &self.near else { unreachable!() };
        audited
    }
}

/// Waits until every flow has delivered `more` messages beyond those sent so far.
async fn deliver(flows: &[Flow], more: u32) {
    let targets: Vec<u32> = flows.iter().map(|flow| flow.sent.get() + more).collect();
    until(|| flows.iter().zip(&targets).all(|(flow, &target)| flow.reached.get() > target)).await;
}

async fn await_losses(packets: usize) {
    while packets_lost() < packets {
        sleep(Duration::from_millis(300)).await;
    }
}

/// Runs `script` while all the flows run.
fn scenario(heartbeats: bool, script: impl AsyncFnOnce(&[Flow]) + Send + 'static) {
    if !isolated(hosts::SETUP) {
        return;
    }
    Flavour::MultiThread.run(move || async move {
        let flows = Flow::all(heartbeats).await;
        let script = async {
            deliver(&flows, 10).await;
            script(&flows).await;
        };
        tokio::select! {
            _ = join_all(flows.iter().map(Flow::run)) => {}
            () = script => {}
        }
        for flow in &flows {
            flow.audited().audit();
        }
    });
}

#[test]
fn packet_loss_and_a_short_partition_lose_no_message() {
    scenario(false, async |flows| {
        lose(10);
        await_losses(100).await;
        deliver(flows, 10).await;
        lose(100);
        await_losses(3 * flows.len()).await;
        lose(0);
        deliver(flows, 10).await;
        assert!(flows.iter().all(|flow| flow.missing.get() == 0));
    });
}

#[test]
fn traffic_resumes_after_a_partition_that_ends_every_connection() {
    scenario(true, async |flows| {
        let mut events: Vec<Events> = flows.iter().map(Flow::events).collect();
        lose(100);
        // libzmq may never notice: once its kernel buffer is full it sends no ping to time out.
        // It then finds the connection reset when the link is back.
        for events in &mut events {
            while !matches!(events.recv().await.unwrap().cause(), Some(Cause::HeartbeatTimeout)) {}
        }
        lose(0);
        deliver(flows, 20).await;
        // What the kernels held for the dead connections is gone, and is not sent again.
        assert!(flows.iter().all(|flow| flow.missing.get() > 0));
    });
}
