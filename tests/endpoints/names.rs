//! What a name server is asked.

use tokio::net::UdpSocket;
use zestmq::{Options, Push};
use zestmq_tests::events::connect_failed;
use zestmq_tests::{Flavour, isolated};

const A: u16 = 1;
const AAAA: u16 = 28;

#[test]
#[cfg_attr(not(target_os = "linux"), ignore = "needs Linux")]
fn ipv6_addresses_are_sought_only_with_ipv6_on() {
    let setup = "echo nameserver 127.0.0.1 >\"$0.dns\"; mount --bind \"$0.dns\" /etc/resolv.conf; rm \"$0.dns\"";
    if !isolated(setup) {
        return;
    }
    Flavour::CurrentThread.run(async || {
        let server = UdpSocket::bind("127.0.0.1:53").await.unwrap();
        for (ipv6, expected) in [(false, &[A][..]), (true, &[A, AAAA])] {
            let push = Push::with_options(Options::default().ipv6(ipv6).redial_interval(None));
            let (mut events, mut asked) = (push.events(), std::collections::BTreeSet::new());
            push.connect("tcp://peer.test:5555").unwrap();
            let deny = async {
                let mut packet = [0; 512];
                while let Ok((size, client)) = server.recv_from(&mut packet).await {
                    asked.insert(u16::from_be_bytes([packet[size - 4], packet[size - 3]]));
                    // The question again, as an answer that says "no such name".
                    packet[2..4].copy_from_slice(&[0x81, 0x83]);
                    server.send_to(&packet[..size], client).await.unwrap();
                }
            };
            tokio::select! {
                cause = connect_failed(&mut events) => assert!(cause.to_string().contains("peer.test")),
                () = deny => panic!("the name server failed"),
            }
            assert_eq!(Vec::from_iter(asked), expected);
        }
    });
}
