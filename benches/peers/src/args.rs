//! The command line, and the words of the `MODE` variable.

use std::env;

use bytes::Bytes;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Push,
    Pull,
    Pub,
    Sub,
    Req,
    Rep,
    Dealer,
    Router,
}

pub struct Args {
    pub role: Role,
    pub endpoint: String,
    pub size: usize,
    pub count: u64,
    /// Subscribers, pushers or requests in flight.
    pub width: u64,
    pub body: Bytes,
    copy: bool,
}

impl Args {
    pub fn parse() -> &'static Self {
        let words: Vec<String> = env::args().skip(1).collect();
        let [role, endpoint, size, count, width] = &words[..] else {
            panic!("usage: ROLE ENDPOINT SIZE COUNT WIDTH")
        };
        let role = match role.as_str() {
            "push" => Role::Push,
            "pull" => Role::Pull,
            "pub" => Role::Pub,
            "sub" => Role::Sub,
            "req" => Role::Req,
            "rep" => Role::Rep,
            "dealer" => Role::Dealer,
            "router" => Role::Router,
            _ => panic!("unknown role {role}"),
        };
        let size = size.parse().unwrap();
        Box::leak(Box::new(Self {
            role,
            endpoint: if flag("shm") {
                endpoint.replacen("ipc", "shm", 1)
            } else {
                endpoint.clone()
            },
            size,
            count: count.parse().unwrap(),
            width: width.parse().unwrap(),
            body: vec![b'x'; size].into(),
            copy: flag("copy"),
        }))
    }

    /// One more reference to the body or, with `MODE=copy`, a fresh copy.
    #[inline]
    pub fn payload(&self) -> Bytes {
        if self.copy { Bytes::copy_from_slice(&self.body) } else { self.body.clone() }
    }

    /// How many sockets this process opens.
    pub fn sockets(&self) -> u64 {
        if matches!(self.role, Role::Push | Role::Sub) { self.width } else { 1 }
    }

    pub fn binds(&self) -> bool {
        matches!(self.role, Role::Pull | Role::Rep | Role::Pub | Role::Router)
    }

    pub fn is_tcp(&self) -> bool {
        self.endpoint.starts_with("tcp://")
    }

    /// The endpoint without its scheme.
    pub fn address(&self) -> &str {
        self.endpoint.split_once("://").unwrap().1
    }
}

/// Whether the comma-separated `MODE` variable holds `name`.
pub fn flag(name: &str) -> bool {
    env::var("MODE").is_ok_and(|mode| mode.split(',').any(|word| word == name))
}

/// The number in a `name=N` word of `MODE`.
pub fn number(name: &str) -> Option<usize> {
    let mode = env::var("MODE").ok()?;
    mode.split(',').find_map(|word| word.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
}
