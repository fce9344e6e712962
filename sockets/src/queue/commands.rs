//! Commands that have to keep their place among messages. Each counts as a message of one frame, and
//! has a flag that no peer's message can have.

use zestmq_zmtp::Header;

use super::{MAX_HEADER, Queue, frame_load};
use crate::Message;
use crate::report::load::Load;

impl Queue {
    pub fn push_command(&mut self, body: &[u8]) {
        let tail = self.bytes.reserve(MAX_HEADER + body.len());
        let start = tail.len();
        Header { more: false, command: true, size: body.len() as u64 }.write(tail);
        self.load += frame_load(tail.len() - start, body.len(), false);
        tail.extend_from_slice(body);
    }

    pub fn starts_with_command(&self) -> bool {
        Header::parse(self.bytes.front()).is_some_and(|(header, _)| header.command)
    }

    /// The messages before the first command.
    pub fn measure_to_command(&self) -> Load {
        let messages = self.frames().take_while(|frame| !frame.is_command);
        messages.fold(Load::default(), |load, frame| load + frame.load())
    }

    /// The commands among its messages.
    pub fn measure_commands(&self) -> Load {
        let commands = self.frames().filter(|frame| frame.is_command);
        commands.fold(Load::default(), |load, frame| load + frame.load())
    }

    /// Like [`pop`](Self::pop), and marks a command as one.
    pub fn pop_marked(&mut self) -> Option<Message> {
        let is_command = self.starts_with_command();
        let mut message = self.pop()?;
        message.content_mut().is_command = is_command;
        Some(message)
    }

    /// Undoes that.
    pub fn push_marked(&mut self, message: &Message) {
        if message.content().is_command {
            self.push_command(&message[0]);
        } else {
            self.push(message);
        }
    }
}
