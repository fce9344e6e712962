//! Any run of calls, cancellations, replies, failures, timeouts, drains and disconnections does what a plain model does.
//!
//! Over inproc every step takes effect before it returns, and the paused clock moves only when told.

use std::collections::{BTreeMap, BTreeSet};

use futures::FutureExt;

use zestmq::rpc::{CallErrorKind, Client, Failure, Request, Server};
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
    is_draining: bool,
}

impl Model {
    fn fail(&mut self, call: usize, kind: CallErrorKind) {
        self.waiting.remove(&call);
        self.open.remove(&call);
        self.outcomes.insert(call, Err((kind, self.sent[call])));
    }

    /// An attempt has ended with no answer.
    fn repeat_or_fail(&mut self, call: usize, kind: CallErrorKind) {
        if self.open.contains_key(&call) && self.sent[call] < self.attempts {
            self.waiting.insert(call);
        } else if self.open.contains_key(&call) {
            self.fail(call, kind);
        }
    }

    async fn answer(&mut self, request: Request, choice: u8) {
        let id = number(&request[0]);
        let (failure, kind) = match choice {
            0 => (Failure::new(1, "failed"), CallErrorKind::Failed),
            1 => (Failure::declined(1, "declined"), CallErrorKind::Declined),
            2 => return self.repeat_or_fail(id, CallErrorKind::Dropped),
            _ => {
                self.outcomes.extend(self.open.remove(&id).map(|_| (id, Ok(id))));
                return echo(request).await;
            }
        };
        request.fail(failure).await.unwrap();
        if self.open.contains_key(&id) {
            self.sent[id] -= u32::from(kind == CallErrorKind::Declined);
            self.fail(id, kind);
        }
    }

    /// Checks that each handler knows whether its caller waits, and for how long.
    fn expect_handlers_to_know(&self, now: u32) {
        for request in self.workers.iter().flat_map(|worker| &worker.jobs) {
            let open = self.open.get(&number(&request[0]));
            assert_eq!(request.is_cancelled(), open.is_none());
            assert_eq!(request.cancelled().now_or_never().is_some(), open.is_none());
            if let Some(end) = open {
                let ticks =
                    request.time_left().map(|left| left.div_duration_f32(TICK).ceil() as u32);
                assert_eq!(ticks, end.map(|end| end - now));
            }
        }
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
        let least = |workers: &[Worker]| {
            workers.iter().filter(|it| !it.is_draining).map(|it| it.jobs.len()).min()
        };
        for (call, (index, request)) in arrived {
            assert_eq!(self.waiting.pop_first(), Some(call));
            let load = self.workers[index].jobs.len();
            assert!(!self.workers[index].is_draining);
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
        match random.u8(..21) {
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
                model.answer(request, random.u8(..8)).await;
            }
            16 | 17 if model.workers.len() < 9 => {
                let server = Server::new();
                server.connect(&place).unwrap();
                model.workers.push(Worker { server, jobs: Vec::new(), is_draining: false });
            }
            18 if worker < model.workers.len() => {
                let Worker { server, jobs, .. } = model.workers.swap_remove(worker);
                _ = server.close().await;
                for request in jobs {
                    model.repeat_or_fail(number(&request[0]), CallErrorKind::Lost);
                }
            }
            19 if worker < model.workers.len() => {
                _ = model.workers[worker].server.drain(Duration::MAX).now_or_never();
                model.workers[worker].is_draining = true;
            }
            _ => {
                now += 1;
                tokio::time::sleep(TICK).await;
                let has_no_server = model.workers.iter().all(|worker| worker.is_draining);
                for (id, _) in model.open.clone().into_iter().filter(|it| it.1 == Some(now)) {
                    let is_unserved = has_no_server && model.waiting.contains(&id);
                    model.fail(
                        id,
                        if is_unserved { CallErrorKind::NoServer } else { CallErrorKind::TimedOut },
                    );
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
        model.expect_handlers_to_know(now);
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
