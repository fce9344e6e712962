//! ZWS 2.0: ZMTP's frames as WebSocket messages.
//!
//! After the HTTP upgrade, an [`Unwrapper`] turns the peer's bytes into ZMTP's and a [`Wrapper`] does
//! the reverse. So the handshake, the mechanisms, the limits and the codec are those of any stream.

mod unwrapper;
mod upgrade;
mod wrapper;

pub use unwrapper::Unwrapper;
pub use upgrade::{Acceptor, Dialler, Terms};
pub use wrapper::{Ending, Wrapper};

/// The flags that start each WebSocket message.
const MORE: u8 = 0x01;
const COMMAND: u8 = 0x02;

/// XORs `data` with the mask, which goes on from where it stopped.
#[inline]
fn apply_mask(data: &mut [u8], mask: &mut [u8; 4]) {
    let length = data.len();
    let (words, rest) = data.as_chunks_mut::<4>();
    for word in words {
        *word = (u32::from_ne_bytes(*word) ^ u32::from_ne_bytes(*mask)).to_ne_bytes();
    }
    rest.iter_mut().zip(*mask).for_each(|(byte, mask)| *byte ^= mask);
    *mask = u32::from_le_bytes(*mask).rotate_right(8 * (length % 4) as u32).to_le_bytes();
}
