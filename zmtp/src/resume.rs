//! The commands of sessions, which outlive a connection. `docs/delivery.md` gives their meaning.

use crate::Error;
use crate::command::split_short;

/// A command that is sent only when both ends have announced [`PROPERTY`](Self::PROPERTY).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionCommand {
    /// The first from the end that dialled.
    Resume(Resume),
    /// The first from the other.
    Resumed(Resumed),
    /// Any later one.
    Ack(Ack),
}

/// Asks to go on with a session, or else to begin one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resume {
    /// It grows with each connection that is dialled, so that a late one cannot displace a newer.
    pub attempt: u64,
    /// The id for a new session. It stays the same until an answer has used it.
    pub proposal: u128,
    /// The session that the dialler had last.
    pub previous: Option<SessionName>,
    /// How many items it has received in that session. `None` if it has ended the session.
    pub received: Option<u64>,
}

/// Which session the connection serves.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resumed {
    /// The previous session, or one with the proposed id.
    pub name: SessionName,
    /// How many items the answering end has received in it.
    pub received: u64,
}

/// What both ends know a session by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SessionName {
    /// The dialler's random choice. Whoever knows it, and has the same credentials, can resume.
    pub id: u128,
    /// A random number of the bound socket's, which tells it from its successors.
    pub socket: u64,
}

/// How far one end has come. Each replaces the one before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Ack {
    /// How many items have arrived whole.
    pub received: u64,
    /// How many of those the application has taken.
    pub taken: u64,
    /// Someone waits until all that was sent before this is taken.
    pub asks: bool,
    /// What arrives from now on is discarded.
    pub has_stopped: bool,
    /// No more will be taken, so the rest may go to anyone.
    pub is_final: bool,
    /// No more will be sent, and the session ends with this connection.
    pub has_finished: bool,
}

impl SessionCommand {
    /// The name and the value that announce sessions. libzmq applies its limit on messages to the
    /// handshake, so they are short.
    pub const PROPERTY: (&str, &[u8]) = ("X-Zestmq", b"1");
    /// The most bytes in a body.
    pub const LONGEST: usize = 63;

    /// Reads a command's body. `None` for any other command.
    pub fn parse(body: &[u8]) -> Result<Option<Self>, Error> {
        let (name, command) = match split_short(body) {
            Some((b"ACK", data)) => ("ACK", Ack::parse(data).map(Self::Ack)),
            Some((b"RESUME", data)) => ("RESUME", Resume::parse(data).map(Self::Resume)),
            Some((b"RESUMED", data)) => ("RESUMED", Resumed::parse(data).map(Self::Resumed)),
            _ => return Ok(None),
        };
        command.map(Some).ok_or(Error::Malformed(name))
    }
}

fn take<const N: usize>(data: &mut &[u8]) -> Option<[u8; N]> {
    data.split_off(..N)?.try_into().ok()
}

fn number(data: &mut &[u8]) -> Option<u64> {
    take(data).map(u64::from_be_bytes)
}

impl SessionName {
    fn parse(data: &mut &[u8]) -> Option<Self> {
        Some(Self { id: u128::from_be_bytes(take(data)?), socket: number(data)? })
    }

    fn write(self, out: &mut Vec<u8>) {
        out.extend(self.id.to_be_bytes());
        out.extend(self.socket.to_be_bytes());
    }
}

impl Resume {
    fn parse(mut data: &[u8]) -> Option<Self> {
        let (attempt, proposal) = (number(&mut data)?, u128::from_be_bytes(take(&mut data)?));
        let previous = if data.is_empty() { None } else { Some(SessionName::parse(&mut data)?) };
        let received = if data.is_empty() { None } else { Some(number(&mut data)?) };
        data.is_empty().then_some(Self { attempt, proposal, previous, received })
    }

    /// The command's body.
    pub fn body(self) -> Vec<u8> {
        let mut body = b"\x06RESUME".to_vec();
        body.extend(self.attempt.to_be_bytes());
        body.extend(self.proposal.to_be_bytes());
        if let Some(previous) = self.previous {
            previous.write(&mut body);
            body.extend(self.received.into_iter().flat_map(u64::to_be_bytes));
        }
        body
    }
}

impl Resumed {
    fn parse(mut data: &[u8]) -> Option<Self> {
        let answer = Self { name: SessionName::parse(&mut data)?, received: number(&mut data)? };
        data.is_empty().then_some(answer)
    }

    /// The command's body.
    pub fn body(self) -> Vec<u8> {
        let mut body = b"\x07RESUMED".to_vec();
        self.name.write(&mut body);
        body.extend(self.received.to_be_bytes());
        body
    }
}

impl Ack {
    #[inline]
    fn parse(mut data: &[u8]) -> Option<Self> {
        let (received, taken) = (number(&mut data)?, number(&mut data)?);
        let &[flags @ ..16] = data else { return None };
        let [asks, has_stopped, is_final, has_finished] = [1, 2, 4, 8].map(|bit| flags & bit != 0);
        Some(Self { received, taken, asks, has_stopped, is_final, has_finished })
    }

    /// The command's body.
    #[inline]
    pub fn body(self) -> [u8; 21] {
        let flags = [self.asks, self.has_stopped, self.is_final, self.has_finished];
        let mut body = [0; 21];
        body[..4].copy_from_slice(b"\x03ACK");
        body[4..12].copy_from_slice(&self.received.to_be_bytes());
        body[12..20].copy_from_slice(&self.taken.to_be_bytes());
        body[20] = flags.into_iter().rev().fold(0, |bits, flag| bits << 1 | u8::from(flag));
        body
    }
}
