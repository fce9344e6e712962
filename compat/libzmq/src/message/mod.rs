//! What a `zmq_msg_t` holds: one frame.

pub mod api;
mod block;
pub mod label;
mod loan;
mod properties;

use std::mem;
use std::sync::Arc;

use bytes::Bytes;
use zestmq::raw::{self, Sender};
use zestmq::{IntoFrame, Message};

use crate::errno::{Result, ensure};
use api::zmq_msg_t;
use block::Block;
pub use label::Label;
pub use loan::LentBuffer;
use loan::Loan;
pub use properties::address_text;

/// As in libzmq, where programs can tell: copies of anything larger share their memory.
const INLINE: usize = 33;
/// Marks a `zmq_msg_t` that has been initialised and not yet closed.
const OPEN: u32 = u32::from_be_bytes(*b"\xE5zms");

/// Callers move these with `memcpy`, so nothing in one points into it.
#[repr(C)]
pub(crate) struct Frame {
    tag: u32,
    pub more: bool,
    /// Set by a copy and never cleared, like `ZMQ_SHARED`.
    was_shared: bool,
    /// The socket that received it shows IPv4 addresses in their IPv6 form.
    pub maps_ipv4: bool,
    pub sender: Option<Sender>,
    pub label: Option<Arc<Label>>,
    body: Body,
}

const _: () = assert!(
    size_of::<Frame>() <= size_of::<zmq_msg_t>() && align_of::<Frame>() <= align_of::<zmq_msg_t>()
);

#[derive(Clone)]
enum Body {
    Inline(Inline),
    Block(Block),
    /// As the engine delivered it.
    Received(Bytes),
    /// The caller's memory, with a function to release it.
    Lent(Loan),
    /// The caller's memory, valid for ever.
    Constant(&'static [u8]),
}

/// Aligned, because programs cast a frame's data to their own structures.
#[derive(Clone, Copy)]
#[repr(C)]
struct Inline {
    alignment: [usize; 0],
    bytes: [u8; INLINE],
    len: u8,
    /// Lends its spare values to the tag of `Body`, without which a frame would not fit.
    niche: bool,
}

impl Body {
    const EMPTY: Self =
        Self::Inline(Inline { alignment: [], bytes: [0; INLINE], len: 0, niche: false });

    #[inline]
    fn with_size(size: usize) -> Result<Self> {
        match size {
            ..=INLINE => Ok(Self::Inline(Inline {
                alignment: [],
                bytes: [0; INLINE],
                len: size as u8,
                niche: false,
            })),
            _ => Block::new(size).map(Self::Block),
        }
    }
}

impl Frame {
    #[inline]
    fn new(body: Body) -> Self {
        Self {
            tag: OPEN,
            more: false,
            was_shared: false,
            maps_ipv4: false,
            sender: None,
            label: None,
            body,
        }
    }

    #[inline]
    pub fn empty() -> Self {
        Self::new(Body::EMPTY)
    }

    #[inline]
    pub fn loan(&self) -> Option<&Loan> {
        if let Body::Lent(loan) = &self.body { Some(loan) } else { None }
    }

    pub fn lent(buffer: LentBuffer) -> Self {
        Self::new(Body::Lent(Loan::new(buffer)))
    }

    pub fn constant(bytes: &'static [u8]) -> Self {
        Self { was_shared: true, ..Self::new(Body::Constant(bytes)) }
    }

    /// # Safety
    ///
    /// `message` is null or points to a `zmq_msg_t` that nobody else writes to meanwhile.
    #[inline]
    unsafe fn view<'a>(message: *const zmq_msg_t) -> Result<&'a Self> {
        ensure(
            !message.is_null() && unsafe { message.cast::<u32>().read() } == OPEN,
            libc::EFAULT,
        )?;
        Ok(unsafe { &*message.cast() })
    }

    /// # Safety
    ///
    /// `message` is null or points to a `zmq_msg_t` that nobody else uses meanwhile.
    #[inline]
    pub unsafe fn borrow<'a>(message: *mut zmq_msg_t) -> Result<&'a mut Self> {
        unsafe { Self::view(message).map(|_| &mut *message.cast()) }
    }

    #[inline(always)]
    pub fn bytes(&self) -> &[u8] {
        match &self.body {
            Body::Inline(inline) => &inline.bytes[..inline.len.into()],
            Body::Block(block) => block.as_ref(),
            Body::Received(bytes) => bytes,
            Body::Lent(loan) => loan.as_ref(),
            Body::Constant(bytes) => bytes,
        }
    }

    /// Never null. Whether the bytes may be written is the caller's business, as in libzmq.
    #[inline]
    fn data(&mut self) -> *mut u8 {
        match &mut self.body {
            Body::Inline(inline) => inline.bytes.as_mut_ptr(),
            Body::Block(block) => block.data().cast(),
            _ => self.bytes().as_ptr().cast_mut(),
        }
    }

    /// Becomes a copy of `bytes`. A loop that receives into one message keeps its block.
    #[inline]
    pub fn fill(&mut self, bytes: &[u8]) -> Result<()> {
        let reused = match &mut self.body {
            Body::Block(block) => bytes.len() > INLINE && block.reuse(bytes.len()),
            _ => false,
        };
        if !reused {
            self.body = Body::with_size(bytes.len())?;
        }
        self.was_shared = false;
        // SAFETY: the body has just been given this length, and has no other holder.
        unsafe { self.data().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
        Ok(())
    }

    /// Becomes the frame at `index`, which it may take out of the message.
    #[inline(always)]
    pub fn receive(
        &mut self,
        message: &mut Message,
        index: usize,
        more: bool,
        maps_ipv4: bool,
    ) -> Result<()> {
        // Programs cast the data to their own structures.
        let is_aligned = message[index].as_ptr().addr().is_multiple_of(8);
        match is_aligned.then(|| raw::take_shared_frame(message, index)).flatten() {
            Some(bytes) => (self.body, self.was_shared) = (Body::Received(bytes), false),
            None => self.fill(&message[index])?,
        }
        let sender = if more { raw::sender(message) } else { raw::take_sender(message) };
        (self.more, self.maps_ipv4, self.sender, self.label) = (more, maps_ipv4, sender, None);
        Ok(())
    }

    /// Field by field, because moving a frame that was just built stalls the CPU.
    #[inline]
    fn copy_from(&mut self, source: &mut Self) {
        source.was_shared |= !matches!(source.body, Body::Inline(_));
        (self.more, self.was_shared, self.maps_ipv4) =
            (source.more, source.was_shared, source.maps_ipv4);
        self.sender.clone_from(&source.sender);
        self.label.clone_from(&source.label);
        match &source.body {
            Body::Block(block) => self.body = Body::Block(block.clone()),
            body => self.body = body.clone(),
        }
    }

    #[inline]
    pub fn clear(&mut self) {
        (self.more, self.was_shared, self.sender, self.label) = (false, false, None, None);
        self.body = Body::EMPTY;
    }

    fn move_from(&mut self, source: &mut Self) {
        mem::swap(self, source);
        source.clear();
    }
}

/// One frame that a caller sends.
pub trait Outgoing: IntoFrame + Copy {
    /// Whether its owner is waiting to hear that it has left, so that it must not be copied.
    fn is_lent(self) -> bool {
        false
    }

    fn label(&self) -> Option<&Label> {
        None
    }
}

impl Outgoing for &[u8] {}

impl Outgoing for &Frame {
    #[inline]
    fn is_lent(self) -> bool {
        self.loan().is_some()
    }

    fn label(&self) -> Option<&Label> {
        self.label.as_deref()
    }
}

impl AsRef<[u8]> for Frame {
    #[inline(always)]
    fn as_ref(&self) -> &[u8] {
        self.bytes()
    }
}

impl IntoFrame for &Frame {
    fn into_frame(self) -> Bytes {
        match &self.body {
            Body::Inline(_) => Bytes::copy_from_slice(self.bytes()),
            Body::Block(block) => Bytes::from_owner(block.clone()),
            Body::Received(bytes) => bytes.clone(),
            Body::Lent(loan) => Bytes::from_owner(loan.clone()),
            Body::Constant(bytes) => Bytes::from_static(bytes),
        }
    }
}
