//! Both libraries read each form of endpoint the same way.

use zestmq::{Address, AttachError, Context, Options, Pull, Push};
use zestmq_tests::events::ready;
use zestmq_tests::libzmq::Libzmq;
use zestmq_tests::{ANY_PORT, Place, both_flavours, frames, recv};

both_flavours!(
    each_library_dials_what_the_other_reports,
    one_socket_serves_many_endpoints,
    #[cfg_attr(target_os = "macos", ignore = "macOS has only one loopback address")]
    libzmq_sees_our_source_address,
    inproc_names_belong_to_a_context,
);

async fn each_library_dials_what_the_other_reports() {
    let libzmq = Libzmq::start();
    let directory = tempfile::tempdir().unwrap();
    let longest = format!("ipc://{:x<107}", format!("{}/", directory.path().display()));
    let abstract_name = format!("ipc://@{}", directory.path().display());
    let forms =
        ["tcp://127.0.0.1:*", "tcp://[::1]:0", "tcp://lo:0", "tcp://*:*", &longest, &abstract_name];
    let is_here =
        |form: &&str| cfg!(target_os = "linux") || !form.contains("ipc") && !form.contains("lo:");
    for form in forms.into_iter().filter(is_here) {
        let (their_push, their_pull) = (libzmq.socket("PUSH").await, libzmq.socket("PULL").await);
        for socket in [&their_push, &their_pull] {
            socket.set("IPV6", i32::from(form.contains('['))).await;
        }
        let (push, pull) = (Push::new(), Pull::new());
        their_push.connect(pull.bind(form).await.unwrap()).await;
        their_push.send([form]).await;
        push.connect(their_pull.bind(form.replace('@', "@theirs").replace("xx", "yy")).await)
            .unwrap();
        push.send(recv(&pull).await).await.unwrap();
        assert_eq!(their_pull.recv().await, frames([form]));
    }
}

async fn one_socket_serves_many_endpoints() {
    let (pull, libzmq) = (Pull::new(), Libzmq::start());
    let (bound, dialled) = (Place::of_libzmq(), Place::of_libzmq());
    let mut peers = Vec::new();
    for (bound, dialled) in bound.iter().zip(&dialled) {
        let (caller, host) = (libzmq.socket("PUSH").await, libzmq.socket("PUSH").await);
        caller.connect(pull.bind(bound).await.unwrap()).await;
        pull.connect(host.bind(dialled).await).unwrap();
        peers.extend([(caller, bound), (host, dialled)]);
    }
    for (index, (peer, place)) in peers.iter().enumerate() {
        peer.send([place.endpoint()]).await;
        assert_eq!(recv(&pull).await, frames([place.endpoint()]));
        // Leaving one endpoint must not disturb those that follow.
        if index % 2 == 0 { pull.unbind(place) } else { pull.disconnect(place) }.unwrap();
        peer.wait_for("DISCONNECTED").await;
    }
}

async fn libzmq_sees_our_source_address() {
    let (push, pull) = (Push::new(), Libzmq::start().socket("PULL").await);
    let mut events = push.events();
    let endpoint = pull.bind(ANY_PORT).await;
    let source = "127.0.0.7";
    push.connect(endpoint.replace("//", &format!("//{source}:0;"))).unwrap();
    push.send("hello").await.unwrap();
    assert_eq!(pull.recv_with_property("Peer-Address").await.1.unwrap(), source);
    assert_eq!(format!("tcp://{}", ready(&mut events).await.address().unwrap()), endpoint);
}

async fn inproc_names_belong_to_a_context() {
    let place = Place::inproc();
    let private = Options::default().context(Context::new());
    let (outer, inner) = (Pull::new(), Pull::with_options(private.clone()));
    outer.bind(&place).await.unwrap();
    inner.bind(&place).await.unwrap();
    let Err(AttachError::Bind { cause, .. }) = Pull::new().bind(&place).await else {
        panic!("a name was bound twice in one context");
    };
    assert_eq!(cause.kind(), std::io::ErrorKind::AddrInUse);
    for (push, pull) in [(Push::with_options(private), inner), (Push::new(), outer)] {
        push.connect(&place).unwrap();
        push.send("hello").await.unwrap();
        assert_eq!(recv(&pull).await, frames(["hello"]));
        assert_eq!(pull.peers()[0].address(), Some(&Address::Inproc));
    }
}
