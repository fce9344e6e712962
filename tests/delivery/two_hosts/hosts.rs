//! Two hosts joined by a cable that nftables can spoil: this process's network, and "far".

use std::fs::File;
use std::os::fd::AsFd;
use std::process::Command;
use std::thread;

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};
use zestmq_tests::libzmq::Libzmq;

pub const NEAR: &str = "192.0.2.1";
pub const FAR: &str = "192.0.2.2";

/// Shell commands for a test that is already alone in new network and mount namespaces.
pub const SETUP: &str = include_str!("hosts.sh");

/// Starts libzmq on the far host.
pub fn far_libzmq() -> Libzmq {
    on_far_host(Libzmq::start)
}

/// A process or a thread has the network of the thread that starts it.
pub fn on_far_host<T: Send + 'static>(start: impl FnOnce() -> T + Send + 'static) -> T {
    let start = || {
        let far = File::open("/run/netns/far").unwrap();
        move_into_link_name_space(far.as_fd(), Some(LinkNameSpaceType::Network)).unwrap();
        start()
    };
    thread::spawn(start).join().unwrap()
}

/// Has both hosts drop this share of the packets that reach them.
pub fn lose(percent: u32) {
    let rule = match percent {
        0 => String::new(),
        100 => "add rule ip cable arrivals counter drop".to_owned(),
        _ => format!("add rule ip cable arrivals numgen random mod 100 < {percent} counter drop"),
    };
    nft(&format!("flush chain ip cable arrivals; {rule}"));
}

/// How many packets have been dropped since the last call of [`lose`].
pub fn packets_lost() -> usize {
    let count = |listing: String| -> usize {
        let mut words = listing.split_whitespace().skip_while(|&word| word != "packets");
        words.nth(1).expect("a counter").parse().unwrap()
    };
    nft("list chain ip cable arrivals").map(count).iter().sum()
}

/// Runs nftables commands on each host, and returns what they print.
fn nft(commands: &str) -> [String; 2] {
    [&["nft"][..], &["ip", "netns", "exec", "far", "nft"]].map(|nft| {
        let output = Command::new(nft[0]).args(&nft[1..]).arg(commands).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap()
    })
}
