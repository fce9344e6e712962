//! Any run of calls, cancellations, replies, timeouts and disconnections does what a plain model does.
//!
//! Over inproc every step takes effect before it returns, and the paused clock moves only when told.

use std::collections::{BTreeMap, BTreeSet};

use futures::FutureExt;

use zestmq::rpc::{CallErrorKind, Client, Request, Server};
use zestmq_tests::{Place, number};

use crate::*;

const TICK: Duration = Duration::from_secs(1);

#[derive(Default)]
struct Model {
    limit: usize,
    attempts: u32,
    waiting: BTreeSet<usize>,
    /// How often each call has been sent.
    sent: Vec<u32>,
    /// The calls that have no outcome yet, and the tick at which each times out.
    open: BTreeMap<usize, Option<u32>>,
    outcomes: BTreeMap<usize, Result<usize, (CallErrorKind, u32)>>,
    workers: Vec<Worker>,
}

struct Worker {
    server: Server,
    jobs: Vec<Request>,
}

impl Model {
    fn fail(&mut self, call: usize, kind: CallErrorKind) {
        self.waiting.remove(&call);
        self.open.remove(&call);
        self.outcomes.insert(call, Err((kind, self.sent[call])));
    }

    /// Checks that the oldest waiting calls have gone to the least busy workers, and no others have.
    async fn expect_dispatch(&mut self) {
        let mut arrived = BTreeMap::new();
        for (index, Worker { server, .. }) in self.workers.iter().enumerate() {
            while server.stats().unread().messages() > 0 {
                let request = server.next().await.unwrap();
                assert!(arrived.insert(number(&request[0]), (index, request)).is_none());
            }
        }
        let least = |workers: &[Worker]| workers.iter().map(|worker| worker.jobs.len()).min();
        for (call, (index, request)) in arrived {
            assert_eq!(self.waiting.pop_first(), Some(call));
            let load = self.workers[index].jobs.len();
            assert!(load < self.limit && Some(load) == least(&self.workers));
            self.workers[index].jobs.push(request);
            self.sent[call] += 1;
        }
        assert!(self.waiting.is_empty() || least(&self.workers).is_none_or(|it| it == self.limit));
    }
}

async fn run(seed: u64) {
    let (mut random, client, place) =
        (fastrand::Rng::with_seed(seed), Client::new(), Place::inproc());
    let mut model =
        Model { limit: random.usize(1..5), attempts: random.u32(1..4), ..Model::default() };
    client.set_max_in_flight(model.limit);
    client.set_attempts(model.attempts);
    client.set_max_waiting(random.usize(1..4));
    client.bind(&place).await.unwrap();
    let (mut calls, mut now) = (BTreeMap::new(), 0);
    for _ in 0..300 {
        let worker = random.usize(..model.workers.len().max(1));
        match random.u8(..20) {
            0..8 => {
                let (id, ticks) = (model.sent.len(), random.bool().then(|| random.u32(1..4)));
                let limit = ticks.map_or(Duration::MAX, |ticks| TICK * ticks - TICK / 2);
                calls.insert(id, client.call(id.to_string()).timeout(limit));
                model.sent.push(0);
                model.waiting.insert(id);
                model.open.insert(id, ticks.map(|ticks| now + ticks));
            }
            8..10 if let Some(&id) = random.choice(calls.keys()) => {
                drop((calls.remove(&id), model.open.remove(&id), model.waiting.remove(&id)));
            }
            10..16
                if let Some(Worker { jobs, .. }) = model.workers.get_mut(worker)
                    && !jobs.is_empty() =>
            {
                let request = jobs.swap_remove(random.usize(..jobs.len()));
                let id = number(&request[0]);
                model.outcomes.extend(model.open.remove(&id).map(|_| (id, Ok(id))));
                echo(request).await;
            }
            16 | 17 if model.workers.len() < 9 => {
                let server = Server::new();
                server.connect(&place).unwrap();
                model.workers.push(Worker { server, jobs: Vec::new() });
            }
            18 if worker < model.workers.len() => {
                let Worker { server, jobs } = model.workers.swap_remove(worker);
                _ = server.close().await;
                for id in jobs.iter().map(|request| number(&request[0])) {
                    if model.open.contains_key(&id) && model.sent[id] < model.attempts {
                        model.waiting.insert(id);
                    } else if model.open.contains_key(&id) {
                        model.fail(id, CallErrorKind::Lost);
                    }
                }
            }
            _ => {
                now += 1;
                tokio::time::sleep(TICK).await;
                let kind = match model.workers.len() {
                    0 => CallErrorKind::NoServer,
                    _ => CallErrorKind::TimedOut,
                };
                for (id, _) in model.open.clone().into_iter().filter(|it| it.1 == Some(now)) {
                    model.fail(id, kind);
                }
            }
        }
        let mut outcomes = BTreeMap::new();
        calls.retain(|&id, call| {
            // A call may yield twice before it finds that nobody takes a turn.
            let Some(outcome) = (0..3).find_map(|_| call.now_or_never()) else { return true };
            let outcome = outcome.map(|reply| number(&reply[0]));
            outcomes.insert(id, outcome.map_err(|it| (it.kind(), it.attempts()))).is_some()
        });
        assert_eq!(outcomes, std::mem::take(&mut model.outcomes), "seed {seed}");
        model.expect_dispatch().await;
        let (stats, jobs) = (client.call_stats(), model.workers.iter().map(|it| it.jobs.len()));
        let in_flight = model.open.len() - model.waiting.len();
        assert_eq!(
            [stats.waiting(), stats.in_flight(), stats.abandoned()].map(|count| count as usize),
            [model.waiting.len(), in_flight, jobs.sum::<usize>() - in_flight],
            "seed {seed}"
        );
    }
}

#[test]
fn a_client_behaves_like_its_model() {
    zestmq_tests::within_deadline(|| {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().start_paused(true).build().unwrap();
        (0..200).for_each(|seed| runtime.block_on(run(seed)));
    });
}
