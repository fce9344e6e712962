//! The messages that `zestmq cat` is to send.

use std::collections::VecDeque;

use anyhow::{Context, Result};
use zestmq::{Message, SocketType};

use super::notation::Notation;
use crate::lines::{LONGEST_LINE, LineReader};
use crate::socket::Socket;

pub enum Script {
    Given { messages: VecDeque<Message>, rotates: bool },
    StandardInput(Box<LineReader>, Notation),
}

impl Script {
    pub async fn standard_input(notation: Notation) -> Result<Self> {
        let lines = LineReader::open(None, LONGEST_LINE).await?.with_bare_cr(notation.bare_cr());
        Ok(Self::StandardInput(Box::new(lines), notation))
    }

    /// The lines of `--send`.
    pub fn given(lines: &[String], notation: Notation, socket: &Socket) -> Result<Self> {
        let read = |line: &String| {
            let message = notation.read(line.as_bytes()).and_then(|it| it.context("it is blank"));
            message.with_context(|| format!("--send {line}"))
        };
        let messages = lines.iter().map(read).collect::<Result<_>>()?;
        Ok(Self::Given { messages, rotates: socket.socket_type() == SocketType::Rep })
    }

    pub async fn next(&mut self) -> Result<Option<Message>> {
        match self {
            Self::Given { messages, rotates } => {
                let next = messages.pop_front();
                messages.extend(next.iter().filter(|_| *rotates).cloned());
                Ok(next)
            }
            Self::StandardInput(lines, notation) => loop {
                if let Some(line) = lines.buffered_line()? {
                    if let Some(message) = notation.read(line).map_err(|it| lines.blame(it))? {
                        return Ok(Some(message));
                    }
                } else if !lines.fill().await? {
                    return Ok(None);
                }
            },
        }
    }
}
