//! Names and large CURVE messages need no thread of tokio's, or of anyone's.

use std::sync::mpsc;

use rustix::process::{Resource, Rlimit, Uid, getuid, setrlimit};
use tokio::runtime::Builder;
use zestmq::{Options, Pull, Push};
use zestmq_tests::options::curve_pair;
use zestmq_tests::{MIB, payload, recv, within_deadline};

async fn a_large_sealed_message_crosses_by_name() {
    let [server, client] = curve_pair();
    let push = Push::with_options(Options::default().security(client));
    let pull = Pull::with_options(Options::default().security(server));
    let port = pull.bind("tcp://localhost:0").await.unwrap().port().unwrap();
    push.connect(format!("tcp://localhost:{port}")).unwrap();
    push.send(payload(MIB)).await.unwrap();
    assert!(recv(&pull).await == [payload(MIB)]);
}

#[test]
fn a_busy_blocking_pool_holds_up_nothing() {
    within_deadline(|| {
        let runtime =
            Builder::new_current_thread().enable_all().max_blocking_threads(1).build().unwrap();
        let (_release, released) = mpsc::channel::<()>();
        runtime.spawn_blocking(move || released.recv());
        runtime.block_on(a_large_sealed_message_crosses_by_name());
    });
}

#[test]
fn a_limit_on_threads_holds_up_nothing() {
    // The limit is the whole process's, so the test runs again in one of its own.
    const INSIDE: &str = "ZESTMQ_TEST_WITHOUT_THREADS";
    if std::env::var_os(INSIDE).is_none() {
        let mut test = std::process::Command::new(std::env::current_exe().unwrap());
        test.args(["--exact", std::thread::current().name().unwrap()]);
        let report = String::from_utf8(test.env(INSIDE, "1").output().unwrap().stdout).unwrap();
        return assert!(report.contains(" 1 passed"), "{report}");
    }
    within_deadline(|| {
        if getuid().is_root() {
            rustix::thread::set_thread_uid(Uid::from_raw(65_534)).unwrap();
        }
        setrlimit(Resource::Nproc, Rlimit { current: Some(1), maximum: Some(1) }).unwrap();
        assert!(std::thread::Builder::new().spawn(|| {}).is_err());
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(a_large_sealed_message_crosses_by_name());
    });
}
