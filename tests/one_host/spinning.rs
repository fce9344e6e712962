//! A spin keeps nobody waiting. These tests ask for one that would outlast them.

use std::time::Duration;
use std::{fs, thread};

use zestmq::{Dealer, RecvError};
use zestmq_tests::{Flavour, both_flavours, isolated, until, within_deadline};

use crate::*;

fn endless() -> Options {
    Options::default().busy_poll(Duration::from_secs(3600))
}

async fn other_tasks_and_timers_run_meanwhile() {
    for place in [Place::tcp(), Place::ipc()] {
        let (near, far): (Dealer, Dealer) = joined(&place, endless()).await;
        let echo = tokio::spawn(async move {
            while let Ok(message) = far.recv().await {
                far.send(message).await.unwrap();
            }
        });
        for number in 0..300 {
            if number % 100 == 0 {
                assert!(tokio::time::timeout(Duration::from_millis(5), near.recv()).await.is_err());
            }
            near.send(numbered(number, 10)).await.unwrap();
            check(&near.recv().await.unwrap(), number);
        }
        echo.abort();
    }
}

both_flavours!(other_tasks_and_timers_run_meanwhile);

#[test]
fn a_blocking_receive_keeps_its_time_limit() {
    within_deadline(|| {
        for place in [Place::tcp(), Place::inproc()] {
            let [near, _far] = warmed(&place, endless());
            assert_eq!(
                near.recv_timeout(Duration::from_millis(5)).unwrap_err(),
                RecvError::TimedOut
            );
        }
    });
}

fn falls_asleep(setup: &str) {
    if !isolated(setup) {
        return;
    }
    let [near, far] = warmed(&Place::ipc(), endless());
    let (tell, told) = std::sync::mpsc::channel();
    let waiting = thread::spawn(move || {
        tell.send(fs::canonicalize("/proc/thread-self").unwrap()).unwrap();
        near.recv().unwrap()
    });
    let thread = told.recv().unwrap();
    let is_in_poll = move || {
        status(&thread, "State:").unwrap().starts_with('S')
            && fs::read_to_string(thread.join("wchan")).is_ok_and(|it| !it.contains("futex"))
    };
    Flavour::CurrentThread.run(move || until(is_in_poll));
    far.send(numbered(1, 0)).unwrap();
    check(&waiting.join().unwrap(), 1);
}

#[test]
fn there_is_none_on_one_processor() {
    falls_asleep("taskset -pc $(taskset -pc $$ | sed 's/.*[ ,-]//') $$ >/dev/null");
}

#[test]
fn the_environment_can_end_it() {
    falls_asleep("export ZESTMQ_BUSY_POLL=0");
}
