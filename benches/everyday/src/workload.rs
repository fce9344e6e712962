//! What the messages are. `peers/everyday.c` makes the same ones.

use std::env;
use std::time::Duration;

use zestmq::security::{AllowAny, SecretKey, Security};
use zestmq::{Message, Options};

/// What precedes the body under `frames`.
pub const ENVELOPE: [&[u8]; 2] = [&[b'a'; 12], &[b'b'; 40]];
const SMALLEST_MIXED: usize = 24;

pub struct Workload {
    pub endpoint: String,
    pub size: usize,
    pub count: u64,
    pub width: u64,
    pub has_envelope: bool,
    pub topics: Vec<String>,
    pub pause: Option<Duration>,
    has_topic: bool,
    is_mixed: bool,
    /// Every byte is written and read.
    is_whole: bool,
}

impl Workload {
    pub fn parse(words: &[String]) -> &'static Self {
        let [endpoint, size, count, width] = words else { panic!("four arguments follow ROLE") };
        let width = width.parse().unwrap();
        let topic = |index| format!("{}.{index:06}", index % width);
        Box::leak(Box::new(Self {
            endpoint: match ["shm", "ws", "tls"].into_iter().find(|&scheme| flag(scheme)) {
                Some(scheme) => format!("{scheme}{}", &endpoint["tcp".len()..]),
                None => endpoint.clone(),
            },
            size: size.parse().unwrap(),
            count: count.parse().unwrap(),
            width,
            has_envelope: flag("frames"),
            topics: (0..number("topics").unwrap_or(0)).map(topic).collect(),
            pause: number("pause").map(Duration::from_micros),
            has_topic: number("topics").is_some() || flag("group"),
            is_mixed: flag("mixed"),
            is_whole: flag("whole"),
        }))
    }

    #[inline]
    fn size_of(&self, number: u64) -> usize {
        let scattered = ((number as u32).wrapping_mul(2_654_435_761) >> 16) as usize;
        match self.is_mixed {
            true => SMALLEST_MIXED + ((scattered * (self.size - SMALLEST_MIXED + 1)) >> 16),
            false => self.size,
        }
    }

    /// Makes the start of `buffer` the body with this number.
    #[inline]
    pub fn write<'a>(&self, number: u64, buffer: &'a mut [u8]) -> &'a [u8] {
        if self.is_whole {
            buffer.fill(number as u8);
        }
        buffer[..8].copy_from_slice(&number.to_le_bytes());
        &buffer[..self.size_of(number)]
    }

    /// Checks a message's shape, and returns its number.
    #[inline]
    pub fn read(&self, message: &Message) -> u64 {
        let last = if self.has_envelope { 2 } else { usize::from(self.has_topic) };
        let (number, rest) = message[last].split_first_chunk().unwrap();
        let number = u64::from_le_bytes(*number);
        assert!(message.len() == last + 1 && 8 + rest.len() == self.size_of(number));
        if self.is_whole {
            assert!(rest[0] == number as u8 && rest[1..] == rest[..rest.len() - 1]);
        }
        number
    }
}

/// Both ends must agree on the server's key without talking, and there is nothing to protect.
pub fn options(is_server: bool) -> Options {
    if flag("tls") {
        return crate::tls::options();
    }
    let key = SecretKey::from(&[7; 32]);
    Options::default().security(match (flag("curve"), is_server) {
        (false, _) => Security::default(),
        (true, true) => Security::curve_server(key, AllowAny),
        (true, false) => Security::curve_client(key.public_key(), SecretKey::generate()),
    })
}

pub fn flag(name: &str) -> bool {
    env::var("MODE").is_ok_and(|mode| mode.split(',').any(|word| word == name))
}

pub fn number(name: &str) -> Option<u64> {
    let mode = env::var("MODE").ok()?;
    mode.split(',').find_map(|word| word.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
}
