//! However the kernel splits its writes, the stream holds whole messages in order, each is counted
//! exactly when its last byte has left, and only those that have not begun are handed back.

use std::io::{self, IoSlice};
use std::iter;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use zestmq_zmtp::{Command, Header};

use super::{Encode, Output};
use crate::Message;
use crate::pipes::Flushed;
use crate::queue::Queue;
use crate::queue::samples::{load_of, message, seeded};
use crate::report::load::Load;

/// Plain frames, and an empty command for any command.
struct Plain {
    is_transparent: bool,
}

impl Encode for Plain {
    fn extension(&mut self, body: &[u8], out: &mut Vec<u8>) {
        Header { more: false, command: true, size: body.len() as u64 }.write(out);
        out.extend_from_slice(body);
    }

    fn is_transparent(&self) -> bool {
        self.is_transparent
    }

    fn frame(&mut self, body: &[u8], more: bool, out: &mut Vec<u8>) {
        Header { more, command: false, size: body.len() as u64 }.write(out);
        out.extend_from_slice(body);
    }

    fn command(&mut self, _: Command<'_>, out: &mut Vec<u8>) {
        Header { more: false, command: true, size: 0 }.write(out);
    }
}

/// What a peer makes of the stream so far.
#[derive(Default)]
struct Received {
    messages: Vec<Message>,
    commands: usize,
    has_begun_another: bool,
}

fn receive(mut wire: &[u8]) -> Received {
    let (mut received, mut message) = (Received::default(), Message::new());
    while let Some((header, start)) = Header::parse(wire)
        && let Some((body, rest)) = wire[start..].split_at_checked(header.size as usize)
    {
        wire = rest;
        if header.command {
            assert!(message.is_empty(), "a command interrupts a message");
            received.commands += 1;
        } else {
            message.push(body);
            received.messages.extend((!header.more).then(|| std::mem::take(&mut message)));
        }
    }
    const COMMAND: u8 = 4;
    received.has_begun_another =
        !message.is_empty() || wire.first().is_some_and(|&it| it != COMMAND);
    received
}

struct Connection {
    outbox: Queue,
    output: Output,
    wire: Vec<u8>,
    written: Load,
}

impl Connection {
    /// Takes a turn in which the kernel has `room` for so many bytes.
    fn take_turn(&mut self, mut room: usize) -> Option<Flushed> {
        if self.output.batch.messages.is_empty() {
            let load = self.outbox.measure(|load| self.output.batch_limit()(load, 1));
            self.outbox.move_to(&mut self.output.batch.messages, load);
        }
        if let Some(job) = self.output.take_job() {
            let never = |_: &[IoSlice<'_>]| panic!("written while a job has the encoder");
            assert_eq!(self.output.write(never, &mut self.written).unwrap(), Flushed::Stalled);
            self.output.finish_job(job.run());
        }
        let sink = |slices: &[IoSlice<'_>]| {
            let before = room;
            for slice in slices {
                self.wire.extend_from_slice(&slice[..slice.len().min(room)]);
                room -= slice.len().min(room);
            }
            if before == 0 { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(before - room) }
        };
        self.output.write(sink, &mut self.written).ok()
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn short_writes_lose_repeat_and_miscount_nothing(
        is_transparent in any::<bool>(),
        messages in vec(message(), 0..12),
        turns in vec((select(vec![0, 1, 2, 9, 96, 97, 300, 5000, 300_000]), any::<bool>()), 0..30),
        is_cut_short in any::<bool>(),
    ) {
        let output = Output::new(Box::new(Plain { is_transparent }), crate::kind::Definition::of(crate::SocketType::Push));
        let (outbox, wire, written) = Default::default();
        let (mut it, mut pings) = (Connection { outbox, output, wire, written }, 0);
        messages.iter().for_each(|message| _ = it.outbox.push(message));
        for (room, pings_now) in turns {
            pings += usize::from(pings_now && it.output.ping.replace(Duration::ZERO).is_none());
            it.take_turn(room);
            let whole = receive(&it.wire).messages;
            prop_assert!(messages.starts_with(&whole));
            prop_assert_eq!(it.written, load_of(&whole));
        }
        if !is_cut_short {
            while it.take_turn(usize::MAX) != Some(Flushed::Everything) || !it.outbox.is_empty() {}
            prop_assert_eq!(it.written, load_of(&messages));
            prop_assert_eq!(receive(&it.wire).commands, pings);
        }
        let (received, mut unwritten) = (receive(&it.wire), it.output.into_unwritten());
        let begun = received.messages.len() + usize::from(received.has_begun_another);
        unwritten.append(&mut it.outbox);
        prop_assert_eq!(unwritten.load(), load_of(&messages[begun..]));
        prop_assert!(iter::from_fn(|| unwritten.pop()).eq(messages[begun..].iter().cloned()));
    }
}
