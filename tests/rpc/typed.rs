//! Methods with types.

use std::collections::HashMap;
use std::thread;

use zestmq::Req;
use zestmq::rpc::typed::{BAD_ARGUMENT, Error, Handlers, Method, UNKNOWN_METHOD};
use zestmq::rpc::{CallErrorKind, Outcome, blocking};
use zestmq_tests::{both_flavours, until, within_deadline};

use crate::*;

both_flavours!(
    methods_answer_fail_and_stream,
    what_does_not_fit_a_method_is_explained,
    an_error_after_a_lost_attempt_is_unknown
);

const DIVIDE: Method<(u32, u32), u32, String> = Method::new("divide");
const TRACE: Method<(), Option<String>, ()> = Method::new("trace");
const COUNT: Method<u32, u32, u32> = Method::new("count");
const PANIC: Method<(), (), ()> = Method::new("panic");

fn handlers() -> Handlers {
    let count =
        |_, fails_at| stream::iter(0..).map(move |n| if n == fails_at { Err(n) } else { Ok(n) });
    (Handlers::new().stream(COUNT, count))
        .call(DIVIDE, async |_, (a, b)| a.checked_div(b).ok_or("by zero".into()))
        .call(TRACE, async |call, ()| Ok(call.header("trace").map(str::to_owned)))
        .call(PANIC, async |_, ()| panic!("as asked"))
}

async fn served(place: &Place) -> (Client, Server) {
    let (client, server) = pair(place).await;
    let serving = server.clone();
    tokio::spawn(async move { handlers().serve(&serving).await });
    (client, server)
}

async fn methods_answer_fail_and_stream() {
    let place = Place::tcp();
    let (client, server) = served(&place).await;
    assert_eq!(DIVIDE.call(&client, &(6, 3)).timeout(LONG).await.unwrap(), 2);
    assert!(
        matches!(DIVIDE.call(&client, &(6, 0)).await, Err(Error::Method(text)) if text == "by zero")
    );
    let traced = TRACE.call(&client, &()).header("user", "trace").header("trace", "abc");
    assert_eq!(traced.await.unwrap().as_deref(), Some("abc"));
    assert_eq!(TRACE.call(&client, &()).await.unwrap(), None);

    let replies = COUNT.call(&client, &2).stream().collect::<Vec<_>>().await;
    assert!(matches!(replies[..], [Ok(0), Ok(1), Err(Error::Method(2))]));
    let mut endless = COUNT.call(&client, &u32::MAX).stream();
    assert_eq!(endless.next().await.unwrap().unwrap(), 0);
    drop(endless);
    until(|| server.request_stats().in_hand() == 0).await;

    let req = Req::new();
    req.connect(&place).unwrap();
    assert_eq!(&req.request(["divide", "[8, 2]"]).await.unwrap()[0], b"4");
}

async fn what_does_not_fit_a_method_is_explained() {
    let (client, _server) = served(&Place::tcp()).await;
    for (name, code) in
        [("divide", BAD_ARGUMENT), ("count", BAD_ARGUMENT), ("absent", UNKNOWN_METHOD)]
    {
        let Err(Error::Call(error)) = Method::<u32, (), ()>::new(name).call(&client, &1).await
        else {
            panic!()
        };
        assert_eq!((error.failure().unwrap().code(), error.outcome()), (code, Outcome::NotRun));
    }
    let mistaken = Method::<u32, String, ()>::new("count").call(&client, &9).stream();
    assert!(matches!(mistaken.collect::<Vec<_>>().await[..], [Err(Error::Reply(_))]));
    let unwritable =
        Method::<_, (), ()>::new("divide").call(&client, &HashMap::from([((1, 2), 3)]));
    assert!(matches!(unwritable.await, Err(Error::Argument(_))));
}

async fn an_error_after_a_lost_attempt_is_unknown() {
    let (client, server) = pair(&Place::tcp()).await;
    client.set_attempts(2);
    tokio::spawn(async move {
        let lost = server.next().await.unwrap();
        server.disconnect_peer(lost.peer());
        handlers().serve(&server).await;
    });
    let error = DIVIDE.call(&client, &(6, 0)).await.unwrap_err();
    assert!(
        error.outcome() == Outcome::Unknown && error.to_string().contains("by zero"),
        "{error}"
    );
}

#[test]
fn threads_call_and_serve_methods() {
    within_deadline(|| {
        let (client, server) = (blocking::Client::new(), blocking::Server::new());
        client.connect(server.bind("tcp://127.0.0.1:0").unwrap()).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| handlers().serve_blocking(&server));
            let Err(Error::Call(error)) = PANIC.call(&client, &()).wait() else { panic!() };
            assert!(
                error.kind() == CallErrorKind::Dropped && error.to_string().contains("panicked")
            );
            assert!(
                COUNT
                    .call(&client, &u32::MAX)
                    .stream()
                    .wait()
                    .take(50_000)
                    .map(Result::unwrap)
                    .eq(0..50_000)
            );
            assert_eq!(DIVIDE.call(&client, &(6, 2)).wait().unwrap(), 3);
            assert_eq!(server.drain(LONG).unanswered(), 0);
        });
    });
}
