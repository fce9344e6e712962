//! Programs that send, and end with no `close`.

use std::process::Command;
use std::{env, thread};

use tokio::runtime::Builder;
use zestmq::{DropReason, Options, Push, blocking};
use zestmq_tests::{Place, payload, within_deadline};

const LARGE: usize = 8 << 20;

fn messages() -> [Vec<u8>; 3] {
    [b"first".into(), payload(LARGE), b"last".into()]
}

async fn send_all(push: &Push) {
    for message in messages() {
        push.send(message).await.unwrap();
    }
}

/// The child's part. The test harness ends the process when it returns.
fn program(kind: &str, endpoint: &str) {
    let mut builder = if kind.contains("multi") {
        Builder::new_multi_thread()
    } else {
        Builder::new_current_thread()
    };
    if kind == "blocking" {
        let push = blocking::Push::new();
        push.connect(endpoint).unwrap();
        return messages().into_iter().for_each(|message| push.send(message).unwrap());
    }
    builder.enable_all().build().unwrap().block_on(async {
        let push = Push::new();
        push.connect(endpoint).unwrap();
        if kind.contains("connected") {
            push.wait_for_peers(1).await.unwrap();
        }
        send_all(&push).await;
        if kind.contains("leaked") {
            std::mem::forget(push);
        } else if kind.contains("exit") {
            std::process::exit(0);
        }
    });
}

/// Returns once the child has ended, unless this is the child.
fn run_program(kind: &str, endpoint: &str) {
    let name = thread::current().name().unwrap().to_owned();
    let mut child = Command::new(env::current_exe().unwrap());
    let output = child
        .args(["--exact", &name])
        .env("ZESTMQ_TEST_PROGRAM", format!("{kind} {endpoint}"))
        .output();
    assert!(output.as_ref().unwrap().status.success(), "{output:?}");
}

fn in_parent(test: impl FnOnce() + Send + 'static) {
    match env::var("ZESTMQ_TEST_PROGRAM").as_ref().map(|it| it.split_once(' ').unwrap()) {
        Ok((kind, endpoint)) => program(kind, endpoint),
        Err(_) => within_deadline(test),
    }
}

#[test]
fn what_a_program_has_sent_arrives_after_it_ends() {
    in_parent(|| {
        let kinds = ["single", "multi", "blocking", "connected", "multi,connected", "leaked"];
        // On Windows, `process::exit` runs no exit handler.
        for kind in kinds.into_iter().chain(cfg!(unix).then_some("connected,exit")) {
            for place in Place::tcp_and_ipc() {
                let pull = blocking::Pull::new();
                run_program(kind, &pull.bind(&place).unwrap().to_string());
                for expected in messages() {
                    assert!(pull.recv().unwrap()[0] == expected, "{kind}");
                }
            }
        }
    });
}

/// With no limit on lingering, only the rule for an unreached peer ends it.
#[test]
fn the_end_of_a_runtime_gives_up_where_nobody_listens() {
    within_deadline(|| {
        let (push, place) = (Push::with_options(Options::default().linger(None)), Place::tcp());
        Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            push.connect(&place).unwrap();
            send_all(&push).await;
        });
        let report = futures::executor::block_on(push.close());
        assert_eq!(report.stats().dropped_for(DropReason::Linger).messages(), 3);
    });
}

#[test]
fn a_program_ends_though_nobody_listens() {
    in_parent(|| {
        let place = Place::tcp();
        ["single", "blocking", "exit"]
            .into_iter()
            .for_each(|kind| run_program(kind, place.endpoint()));
    });
}

#[test]
fn lingering_at_exit_can_be_turned_off() {
    within_deadline(|| {
        let (push, pull) =
            (Push::with_options(Options::default().linger_at_exit(false)), blocking::Pull::new());
        Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
            push.connect(pull.bind("tcp://127.0.0.1:0").unwrap()).unwrap();
            push.try_send("late").unwrap();
        });
        assert_eq!(push.stats().dropped_for(DropReason::Linger).messages(), 1);
    });
}
