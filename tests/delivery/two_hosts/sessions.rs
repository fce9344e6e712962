//! zestmq on both hosts, with loss, partitions and delay between them.

use std::cell::RefCell;
use std::time::Duration;

use tokio::runtime::Runtime;
use zestmq::{Cause, Options, Pull, Push};
use zestmq_tests::events::disconnected;
use zestmq_tests::relay::{Fault, Relay};
use zestmq_tests::{Flavour, isolated, number};

use super::hosts::{self, FAR, lose, on_far_host};

const TOTAL: usize = 20_000;

/// A PUSH on this host dials two places on the far one, each through a relay that delays.
struct Farm {
    push: Push,
    relays: [Relay; 2],
    far: Options,
    done: RefCell<Vec<usize>>,
}

impl Farm {
    async fn worker(&self, place: usize) -> Pull {
        let pull = Pull::with_options(self.far.clone());
        pull.bind(format!("tcp://{FAR}:{}", 5000 + place)).await.unwrap();
        pull
    }

    async fn work(&self, pull: &Pull, jobs: usize) {
        for _ in 0..jobs {
            let job = pull.recv().await.unwrap();
            self.done.borrow_mut().push(number(&job[0]));
        }
    }

    /// A goodbye that is lost for longer than a close waits would leave messages unconfirmed.
    async fn retire(&self, pull: Pull) {
        lose(0);
        let mut events = self.push.events();
        _ = pull.close().await;
        disconnected(&mut events).await;
        lose(3);
    }
}

/// Runs `receive` while the jobs are sent, and checks that each was done once.
fn scenario(receive: impl AsyncFnOnce(&Farm) + Send + 'static) {
    if !isolated(hosts::SETUP) {
        return;
    }
    let far_runtime = on_far_host(|| Runtime::new().unwrap());
    let far = Options::default().io_runtime(far_runtime.handle().clone());
    Flavour::MultiThread.run(move || async move {
        let pings = |options: Options| {
            let options = options.heartbeat_interval(Duration::from_millis(200));
            options.heartbeat_timeout(Duration::from_secs(3)).session_timeout(Duration::MAX)
        };
        let push = Push::with_options(pings(Options::default()).redial_max(Duration::ZERO));
        let relays = [
            Relay::to(format!("tcp://{FAR}:5000")).await,
            Relay::to(format!("tcp://{FAR}:5001")).await,
        ];
        for relay in &relays {
            relay.set_both(Fault::Delay);
            push.connect(relay.endpoint()).unwrap();
        }
        let farm = Farm { push, relays, far: pings(far), done: RefCell::default() };
        lose(3);
        let send = async {
            for job in 0..TOTAL {
                farm.push.send((job.to_string(), &[0; 100])).await.unwrap();
            }
        };
        tokio::join!(send, receive(&farm));
        assert_eq!(
            (farm.push.stats().unconfirmed(), farm.push.stats().dropped().messages()),
            (0, 0)
        );
        farm.done.borrow_mut().sort_unstable();
        assert_eq!(farm.done.take(), Vec::from_iter(0..TOTAL));
    });
}

#[test]
fn resets_and_a_partition_lose_nothing() {
    let receive = async |farm: &Farm| {
        let pull = farm.worker(0).await;
        for _ in 0..7 {
            farm.work(&pull, TOTAL / 10).await;
            farm.relays[0].cut();
        }
        farm.work(&pull, TOTAL / 10).await;
        farm.push.wait_for_peers(1).await.unwrap();
        let mut events = farm.push.events();
        lose(100);
        while !matches!(disconnected(&mut events).await, Cause::HeartbeatTimeout) {}
        lose(3);
        farm.work(&pull, TOTAL / 5).await;
    };
    scenario(receive);
}

#[test]
fn collectors_and_workers_are_replaced_with_no_loss() {
    let receive = async |farm: &Farm| {
        for _ in 0..3 {
            let collector = farm.worker(0).await;
            farm.work(&collector, TOTAL / 10).await;
            farm.retire(collector).await;
        }
        let workers = [farm.worker(0).await, farm.worker(1).await];
        farm.push.wait_for_peers(2).await.unwrap();
        for _ in 0..TOTAL / 5 {
            tokio::select! {
                () = farm.work(&workers[0], 1) => {}
                () = farm.work(&workers[1], 1) => {}
            }
        }
        for worker in workers {
            farm.retire(worker).await;
        }
        farm.work(&farm.worker(1).await, TOTAL / 2).await;
    };
    scenario(receive);
}
