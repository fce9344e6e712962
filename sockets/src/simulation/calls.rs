//! An `rpc` client whose servers answer, stream, fail, drain and are cut off, in any order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use futures::FutureExt;
use tokio::runtime::Handle;
use tokio::task::yield_now;
use tokio::time::sleep;

use super::line::Line;
use super::scenario::any_hwm;
use super::world::CAPACITIES;
use super::{seeds, simulate};
use crate::rpc::{
    CallError, CallErrorKind, Client, Failure, Outcome, PendingCall, Replies, Request, Server,
};
use crate::{Message, Options};

struct Worker {
    server: Server,
    line: Line,
    /// Each with how many replies it has sent.
    requests: Vec<(Request, usize)>,
    is_draining: bool,
}

enum Caller {
    Single(PendingCall),
    /// With how many replies it has read.
    Stream(Replies, usize),
}

/// What has become of one call.
#[derive(Default)]
struct Record {
    runs: u32,
    /// How many replies its handler sent, for each run that it completed.
    completed: Vec<usize>,
    has_failed: bool,
    error: Option<CallError>,
}

struct Farm {
    client: Client,
    client_dials: bool,
    has_cuts: bool,
    workers: Vec<Worker>,
    callers: BTreeMap<usize, Caller>,
    records: Vec<Record>,
    rng: Rng,
}

fn options(rng: &mut Rng) -> Options {
    // The lines do the dialling.
    Options::default().send_hwm(any_hwm(rng)).recv_hwm(any_hwm(rng)).redial_interval(None)
}

/// Some are large enough to use up a stream's credit, or a server's room.
fn body(call: usize, index: usize) -> Message {
    let size = if (call + index).is_multiple_of(59) { 270_000 } else { call % 300 };
    [call.to_string().into_bytes(), index.to_string().into_bytes(), vec![7; size]].into()
}

fn number(message: &Message) -> usize {
    message.text(0).unwrap().parse().unwrap()
}

impl Farm {
    fn new(attempts: u32, client_dials: bool, has_cuts: bool, mut rng: Rng) -> Self {
        let client = Client::with_runtime(options(&mut rng), Handle::current().into());
        client.set_attempts(attempts);
        client.set_max_in_flight([1, 5, 500][rng.usize(..3)]);
        client.set_max_waiting(0);
        let (workers, callers, records) = Default::default();
        Self { client, client_dials, has_cuts, workers, callers, records, rng }
    }

    /// Its connection is open before anything else happens.
    fn hire(&mut self) {
        let server = Server::with_runtime(options(&mut self.rng), Handle::current().into());
        let cores = [self.client.untyped(), server.untyped()].map(|it| Arc::clone(&it.core));
        let dialler = usize::from(!self.client_dials);
        let mut line = Line::new([&cores[dialler], &cores[1 - dialler]], self.workers.len(), true);
        line.dial(CAPACITIES[2], [None; 2]);
        (0..4).for_each(|_| _ = line.run(1, 100));
        self.workers.push(Worker { server, line, requests: Vec::new(), is_draining: false });
    }

    fn call(&mut self) {
        let id = self.records.len();
        let mut call = self.client.call(body(id, 0));
        if self.rng.u8(..3) == 0 {
            call = call.timeout(Duration::from_millis(self.rng.u64(1..500)));
        }
        let caller = match self.rng.u8(..3) {
            0 => Caller::Stream(call.stream(), 0),
            _ => Caller::Single(call.queued().now_or_never().unwrap()),
        };
        self.records.push(Record::default());
        self.callers.insert(id, caller);
    }

    /// Reads up to `most` replies of each call. Returns whether there were any.
    fn read(&mut self, most: usize) -> bool {
        let mut has_read = false;
        self.callers.retain(|&id, caller| {
            let record = &mut self.records[id];
            for _ in 0..most {
                let (next, read) = match caller {
                    Caller::Single(call) => (call.now_or_never().map(Some), &mut 0),
                    Caller::Stream(replies, read) => (replies.next().now_or_never(), read),
                };
                let Some(next) = next else { break };
                has_read = true;
                match next {
                    Some(Ok(reply)) => {
                        assert!(reply == body(id, *read), "reply {read} of call {id}")
                    }
                    Some(Err(error)) => record.error = Some(error),
                    None => {
                        assert!(record.completed.contains(read), "call {id} has ended");
                        return false;
                    }
                }
                *read += 1;
                if record.error.is_some() || matches!(caller, Caller::Single(_)) {
                    return false;
                }
            }
            true
        });
        has_read
    }

    fn take(&mut self, at: usize) -> bool {
        let worker = &mut self.workers[at];
        let Some(request) = worker.server.next().now_or_never().flatten() else { return false };
        let id = number(&request);
        assert!(*request == body(id, 0) && !request.is_cancelled() && !worker.is_draining);
        self.records[id].runs += 1;
        worker.requests.push((request, 0));
        true
    }

    async fn answer(&mut self, at: usize, may_go_on: bool) -> bool {
        let requests = &mut self.workers[at].requests;
        let Some(index) = self.rng.choice(0..requests.len()) else { return false };
        let (request, sent) = requests.swap_remove(index);
        let (id, choice) = (number(&request), self.rng.u8(..10));
        let record = &mut self.records[id];
        match choice {
            0..6 if request.is_stream() && may_go_on => {
                let send =
                    |index| matches!(request.send(body(id, index)).now_or_never(), Some(Ok(())));
                let more = (sent..sent + 30).take_while(|&index| send(index)).count();
                requests.push((request, sent + more));
            }
            6 if request.is_stream() => {
                record.completed.extend(request.end().await.ok().map(|()| sent))
            }
            7 => record.has_failed |= request.fail(Failure::new(1, "no")).await.is_ok(),
            8 => record.has_failed = true,
            _ => {
                record.completed.extend(request.reply(body(id, sent)).await.ok().map(|()| sent + 1))
            }
        }
        true
    }

    async fn step(&mut self) {
        let (at, count) = (self.rng.usize(..self.workers.len()), self.rng.usize(1..8));
        let (worker, rng) = (&mut self.workers[at], &mut self.rng);
        match rng.u8(..100) {
            0..12 => (0..count).for_each(|_| self.call()),
            12..45 => {
                let (first, most) = (rng.usize(..2), rng.usize(1..50_000));
                (0..count * count).for_each(|_| _ = worker.line.run(first, most));
            }
            45..58 => (0..count).for_each(|_| _ = self.take(at)),
            58..75 => _ = self.answer(at, true).await,
            75..82 => _ = self.read(count * count),
            82..86 => {
                drop(rng.choice(self.callers.keys().copied()).map(|id| self.callers.remove(&id)))
            }
            86..89 if self.has_cuts => {
                worker.line.cut([(); 2].map(|()| rng.usize(..8000)), rng.bool())
            }
            89..94 if self.has_cuts => worker.line.dial(CAPACITIES[1 + count % 2], [None; 2]),
            94..97 => sleep(Duration::from_millis(30 * count as u64)).await,
            97 if !worker.is_draining => {
                worker.is_draining = true;
                _ = worker.server.drain(Duration::MAX).now_or_never();
                self.hire();
            }
            _ => yield_now().await,
        }
    }

    async fn finish(&mut self) {
        for round in 0.. {
            let mut is_busy = self.read(usize::MAX);
            for at in 0..self.workers.len() {
                let line = &mut self.workers[at].line;
                line.reveal_cuts();
                line.dial(CAPACITIES[2], [None; 2]);
                is_busy |= line.run(0, usize::MAX);
                is_busy |= self.take(at) | self.answer(at, false).await;
            }
            let stats = self.client.call_stats();
            let is_idle =
                self.workers.iter().all(|it| it.server.stats().unread() == <_>::default());
            if !is_busy && is_idle && self.callers.is_empty() && stats.abandoned() == 0 {
                return assert_eq!((stats.waiting(), stats.in_flight()), (0, 0));
            }
            assert!(round < 20_000, "calls are stuck: {stats:?}");
            sleep(Duration::from_millis(if is_busy { 0 } else { 50 })).await;
        }
    }

    fn audit(&self, attempts: u32) {
        for (id, Record { runs, has_failed, error, .. }) in self.records.iter().enumerate() {
            assert!(
                *runs <= error.as_ref().map_or(attempts, CallError::attempts),
                "call {id} ran {runs} times"
            );
            if let Some(error) = error {
                assert!(error.outcome() != Outcome::Failed || *has_failed, "call {id}: {error}");
                assert!(error.kind() != CallErrorKind::Lost || self.has_cuts, "call {id}: {error}");
                let is_break = error.cause().is_none_or(|cause| !cause.is_refusal());
                assert!(is_break, "call {id}: {error}");
            }
        }
    }
}

#[test]
fn every_call_ends_and_its_outcome_is_true() {
    // A run moves megabytes, so it takes only some of the seeds.
    for seed in seeds().filter(|seed| seed % 4 == 0) {
        let mut rng = Rng::with_seed(seed);
        let (attempts, client_dials, has_cuts) = (rng.u32(1..3), rng.bool(), rng.bool());
        simulate(&format!("seed {seed}: {attempts} attempts, cuts {has_cuts}"), async {
            let mut farm = Farm::new(attempts, client_dials, has_cuts, rng);
            (0..farm.rng.u8(1..3)).for_each(|_| farm.hire());
            for _ in 0..300 {
                farm.step().await;
            }
            farm.finish().await;
            farm.audit(attempts);
        });
    }
}

#[test]
fn a_call_to_a_server_that_connects_while_it_closes_goes_to_the_next() {
    simulate("a client that has never heard of the server's session", async {
        let [mut old, mut new] = [(); 2].map(|()| Farm::new(1, false, false, Rng::with_seed(0)));
        old.hire();
        let _call = old.client.call(body(0, 0)).queued().await;
        let Worker { server, mut line, .. } = old.workers.remove(0);
        while line.run(0, usize::MAX) {}
        server.next().await.unwrap().reply(body(0, 0)).await.unwrap();
        // Its reply is in doubt, so it dials again.
        line.replace(1, &new.client.untyped().core);
        server.untyped().core.begin_close();
        while line.run(0, usize::MAX) {}

        new.call();
        line.dial(CAPACITIES[2], [None; 2]);
        let mut was_sent = false;
        while line.run(0, usize::MAX) {
            was_sent |= new.client.call_stats().in_flight() == 1;
        }
        assert!(was_sent);
        assert_eq!(new.client.call_stats().waiting(), 1);
        new.hire();
        new.finish().await;
        assert_eq!(new.records[0].runs, 1);
    });
}
