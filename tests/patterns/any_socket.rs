//! The socket whose type is chosen at run time.

use zestmq::blocking;
use zestmq::{AnySocket, Message, Options, Push, RecvError, SendError, SocketType, kind};
use zestmq_tests::{ANY_PORT, Place};

fn open(name: &str) -> AnySocket {
    AnySocket::new(SocketType::from_name(name).unwrap(), Options::default())
}

#[tokio::test]
async fn each_type_refuses_just_what_it_cannot_do() {
    use SocketType::*;
    for &socket_type in SocketType::ALL {
        let socket = open(socket_type.name());
        assert_eq!(socket.socket_type(), socket_type);
        let refusal = Err(SendError::Unsupported(Message::from("x")));
        let only_receives = matches!(socket_type, Pull | Sub | Dish | Gather);
        assert_eq!(socket.try_send("x") == refusal, only_receives, "{socket_type}");
        let only_sends = matches!(socket_type, Push | Pub | Radio | Scatter);
        assert_eq!(socket.try_recv() == Err(RecvError::Unsupported), only_sends, "{socket_type}");
        if only_receives {
            assert_eq!(socket.send("x").await, refusal);
        } else if only_sends {
            assert_eq!(socket.recv().await, Err(RecvError::Unsupported));
        }
    }
    assert_eq!(SocketType::from_name("pushy"), None);
}

#[tokio::test]
async fn a_typed_handle_is_the_same_socket() {
    let (publisher, subscriber) = (open("pub"), open("sub"));
    assert!(subscriber.typed::<kind::XSub>().is_none());
    subscriber.typed::<kind::Sub>().unwrap().subscribe("a").unwrap();
    subscriber.connect(publisher.bind(ANY_PORT).await.unwrap()).unwrap();
    publisher.typed::<kind::Pub>().unwrap().wait_for_subscribers("a", 1).await.unwrap();
    assert_eq!(publisher.send("b").await.unwrap().taken(), 0);
    assert_eq!(publisher.send("a").await.unwrap().taken(), 1);
    assert_eq!(subscriber.recv().await.unwrap(), Message::from("a"));
}

#[tokio::test]
async fn it_keeps_its_socket_open_until_it_is_dropped() {
    let (push, pull) = (AnySocket::from(Push::new()), blocking::Pull::new());
    let endpoint = push.bind(Place::inproc()).await.unwrap();
    assert!(pull.bind(&endpoint).is_err());
    drop(push);
    pull.bind(&endpoint).unwrap();
}
