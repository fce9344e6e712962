//! Cutting messages off the front of a queue. The commonest shapes come first, and cost least.

use std::mem;

use zestmq_zmtp::Header;

use super::{Queue, frame_load};
use crate::Message;
use crate::message::{Content, Packed};
use crate::report::load::Load;
use crate::tuning::{PACKED_SIZES, SLICE_FROM};

impl Queue {
    /// Removes the first message. Shared frames move into it, so none is dropped here.
    pub fn pop(&mut self) -> Option<Message> {
        self.pop_any().map(Message::with_content)
    }

    #[inline(always)]
    pub fn pop_content(&mut self) -> Option<Box<Content>> {
        match self.pop_small() {
            None => self.pop_any(),
            small => small,
        }
    }

    /// Removes a first frame of `N` bytes and the empty one after it, if the next message starts
    /// with those in the middle of a piece. That is quicker than taking them off a message.
    #[inline(always)]
    pub fn pop_envelope<const N: usize>(&mut self) -> Option<[u8; N]> {
        let rest = self.bytes.front().strip_prefix(&[1, N as u8])?;
        let (&hop, [1, 0, _, ..]) = rest.split_first_chunk()? else { return None };
        self.bytes.advance_within(N + 4);
        self.load -= Load { messages: 0, payload: N, wire: N + 4 };
        Some(hop)
    }

    /// Removes the next messages for as long as each is this tag, an empty frame and one short frame, in the
    /// middle of a piece, and `take` accepts that frame.
    #[inline]
    pub fn pop_tagged_run<const N: usize>(
        &mut self,
        tag: [u8; N],
        mut take: impl FnMut(&[u8]) -> bool,
    ) {
        let (mut rest, mut load) = (self.bytes.front(), Load::default());
        while let Some((&found, [1, 0, last @ ..])) =
            rest.strip_prefix(&[1, N as u8]).and_then(<[u8]>::split_first_chunk::<N>)
            && let Some((Header { more: false, size, .. }, start)) = Header::parse(last)
            && let Some((frame, after @ [_, ..])) = last[start..].split_at_checked(size as usize)
            && found == tag
            && frame.len() < SLICE_FROM
            && take(frame)
        {
            load += Load { messages: 1, payload: N + frame.len(), wire: rest.len() - after.len() };
            rest = after;
        }
        if load.messages > 0 {
            self.bytes.advance_within(load.wire);
            self.load -= load;
        }
    }

    /// Only the commonest case: one small frame in the middle of a piece.
    #[inline(always)]
    pub fn pop_small(&mut self) -> Option<Box<Content>> {
        if let &[0, size, ref rest @ ..] = self.bytes.front()
            && let Some((padded, [_, ..])) = rest.split_first_chunk()
            && usize::from(size) <= PACKED_SIZES[0]
        {
            let mut content = Content::reuse(0)?;
            content.packed.set_tiny(padded, size.into());
            self.consume_lone(2, size.into());
            return Some(content);
        }
        self.pop_lone()
    }

    #[inline(always)]
    fn consume_lone(&mut self, header_len: usize, size: usize) {
        self.bytes.advance_within(header_len + size);
        self.load -= frame_load(header_len, size, false);
    }

    #[inline(never)]
    fn pop_lone(&mut self) -> Option<Box<Content>> {
        let front = self.bytes.front();
        let (Header { more: false, size, .. }, start) = Header::parse(front)? else { return None };
        let (size, rest) = (size as usize, &front[start..]);
        let mut content = Content::reuse(Packed::class_for(size).filter(|_| size < rest.len())?)?;
        content.packed.set_lone(&rest[..size]);
        self.consume_lone(start, size);
        Some(content)
    }

    #[inline(always)]
    pub fn pop_any(&mut self) -> Option<Box<Content>> {
        let mut content = (!self.is_empty()).then(|| Content::obtain(0))?;
        match content.packed.fill_tiny(self.bytes.front()) {
            Some(wire) => self.consume(&content.packed, wire),
            None => content = self.pop_larger(content),
        }
        Some(content)
    }

    #[inline(always)]
    fn consume(&mut self, message: &Packed, wire: usize) {
        self.load -= Load { messages: 1, payload: message.byte_len(), wire };
        self.bytes.advance(wire);
    }

    #[inline(never)]
    fn pop_larger(&mut self, mut content: Box<Content>) -> Box<Content> {
        if let Some(class) = Packed::class_of(self.bytes.front()) {
            mem::replace(&mut content, Content::obtain(class)).recycle();
            let wire = content.packed.fill(self.bytes.front());
            self.consume(&content.packed, wire);
            return content;
        }
        while let Some((header, header_len)) = Header::parse(self.bytes.front()) {
            self.bytes.advance(header_len);
            content.shared.push_back(self.bytes.take(header.size as usize));
            self.load -= frame_load(header_len, header.size as usize, header.more);
            if !header.more {
                break;
            }
        }
        content
    }
}
