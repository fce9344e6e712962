//! What frames and messages can be made from.

use bytes::Bytes;

use super::{Content, Frames, Message, Packed, Subscription};

/// Something that can be one frame of a [`Message`].
///
/// Borrowed data is copied. Owned data is copied only when it is small.
pub trait IntoFrame: AsRef<[u8]> + Sized {
    /// The frame's bytes, with as little copying as the type allows.
    fn into_frame(self) -> Bytes {
        Bytes::copy_from_slice(self.as_ref())
    }
}

impl IntoFrame for &[u8] {}
impl IntoFrame for &str {}
impl IntoFrame for &String {}
impl IntoFrame for &Vec<u8> {}
impl<const N: usize> IntoFrame for [u8; N] {}
impl<const N: usize> IntoFrame for &[u8; N] {}

macro_rules! owned_frames {
    ($($owned:ty),*) => {$(
        impl IntoFrame for $owned {
            #[inline]
            fn into_frame(self) -> Bytes {
                self.into()
            }
        }
    )*};
}
owned_frames!(Bytes, bytes::BytesMut, String, Vec<u8>);

impl IntoFrame for &Bytes {
    #[inline]
    fn into_frame(self) -> Bytes {
        self.clone()
    }
}

/// Something that can be sent: a [`Message`], one [frame](IntoFrame), or an array, slice, vector
/// or tuple of frames. A borrowed message is cloned, which shares its large frames.
pub trait IntoMessage: Into<Message> {
    /// The frame, if this is just one. A send can then queue it without making a message first.
    #[doc(hidden)]
    fn as_lone_frame(&self) -> Option<&[u8]> {
        None
    }

    /// The same for a few frames, which it shows to `action`.
    #[doc(hidden)]
    fn with_frames<T>(&self, _action: impl FnOnce(&[&[u8]]) -> T) -> Option<T> {
        None
    }

    /// The message, if this is one already.
    #[doc(hidden)]
    fn as_message(&self) -> Option<&Message> {
        None
    }
}

impl<F: IntoFrame> IntoMessage for F {
    #[inline]
    fn as_lone_frame(&self) -> Option<&[u8]> {
        Some(self.as_ref())
    }

    #[inline]
    fn with_frames<T>(&self, action: impl FnOnce(&[&[u8]]) -> T) -> Option<T> {
        Some(action(&[self.as_ref()]))
    }
}

impl IntoMessage for Subscription<'_> {}

macro_rules! messages {
    ($($message:ty),*) => {$(
        impl IntoMessage for $message {
            #[inline]
            fn as_message(&self) -> Option<&Message> {
                Some(self)
            }
        }
    )*};
}

messages!(Message, &Message);

impl<F: IntoFrame, const N: usize> IntoMessage for [F; N] {
    #[inline]
    fn with_frames<T>(&self, action: impl FnOnce(&[&[u8]]) -> T) -> Option<T> {
        Some(action(&self.each_ref().map(F::as_ref)))
    }
}

impl<F: IntoFrame> IntoMessage for Vec<F> {
    #[inline]
    fn with_frames<T>(&self, action: impl FnOnce(&[&[u8]]) -> T) -> Option<T> {
        with_few(self, action)
    }
}

// Not for `&[F; N]` or `&Vec<F>`, with which the type of `&[]` could no longer be inferred.
impl<F: IntoFrame + Clone> IntoMessage for &[F] {
    #[inline]
    fn with_frames<T>(&self, action: impl FnOnce(&[&[u8]]) -> T) -> Option<T> {
        with_few(self, action)
    }
}

#[inline]
fn with_few<T>(frames: &[impl IntoFrame], action: impl FnOnce(&[&[u8]]) -> T) -> Option<T> {
    let mut room = [&[][..]; 8];
    let bodies = room.get_mut(..frames.len())?;
    bodies.iter_mut().zip(frames).for_each(|(body, frame)| *body = frame.as_ref());
    Some(action(bodies))
}

impl Message {
    #[inline(never)]
    fn small(frame: &[u8], class: usize) -> Self {
        let mut content = Content::obtain(class);
        content.packed.set_lone(frame);
        Self(Some(content))
    }

    #[inline(never)]
    fn large(frame: Bytes) -> Self {
        let mut content = Content::obtain(0);
        content.shared.push_back(frame);
        Self(Some(content))
    }
}

impl<F: IntoFrame> From<F> for Message {
    #[inline]
    fn from(frame: F) -> Self {
        match Packed::class_for(frame.as_ref().len()) {
            Some(class) => Self::small(frame.as_ref(), class),
            None => Self::large(frame.into_frame()),
        }
    }
}

impl<F: IntoFrame, const N: usize> From<[F; N]> for Message {
    fn from(frames: [F; N]) -> Self {
        frames.into_iter().collect()
    }
}

impl<F: IntoFrame> From<Vec<F>> for Message {
    fn from(frames: Vec<F>) -> Self {
        frames.into_iter().collect()
    }
}

impl From<&Message> for Message {
    fn from(message: &Message) -> Self {
        message.clone()
    }
}

/// An empty literal needs its type: write `b""` for one empty frame, not `&[][..]`.
impl<F: IntoFrame + Clone> From<&[F]> for Message {
    fn from(frames: &[F]) -> Self {
        frames.iter().cloned().collect()
    }
}

macro_rules! tuples {
    ($(($($later:ident $index:tt),*))*) => {$(
        impl<A: IntoFrame, $($later: IntoFrame),*> IntoMessage for (A, $($later),*) {
            #[inline]
            fn with_frames<T>(&self, action: impl FnOnce(&[&[u8]]) -> T) -> Option<T> {
                Some(action(&[self.0.as_ref(), $(self.$index.as_ref()),*]))
            }
        }

        impl<A: IntoFrame, $($later: IntoFrame),*> From<(A, $($later),*)> for Message {
            #[inline]
            fn from(frames: (A, $($later),*)) -> Self {
                let mut message = Self::from(frames.0);
                $(message.push(frames.$index);)*
                message
            }
        }
    )*};
}
tuples!((B 1) (B 1, C 2) (B 1, C 2, D 3) (B 1, C 2, D 3, E 4) (B 1, C 2, D 3, E 4, F 5));

impl<'a> IntoIterator for &'a Message {
    type Item = &'a [u8];
    type IntoIter = Frames<'a>;

    #[inline]
    fn into_iter(self) -> Frames<'a> {
        self.frames()
    }
}

impl IntoIterator for Message {
    type Item = Bytes;
    type IntoIter = std::vec::IntoIter<Bytes>;

    fn into_iter(self) -> Self::IntoIter {
        self.into_frames().into_iter()
    }
}

impl<F: IntoFrame> FromIterator<F> for Message {
    fn from_iter<I: IntoIterator<Item = F>>(frames: I) -> Self {
        let mut message = Self::new();
        message.extend(frames);
        message
    }
}

impl<F: IntoFrame> Extend<F> for Message {
    fn extend<I: IntoIterator<Item = F>>(&mut self, frames: I) {
        frames.into_iter().for_each(|frame| self.push(frame));
    }
}
