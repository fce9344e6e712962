//! The first bytes of a trie node's children, searched eight at a time.

use smallvec::SmallVec;

const WORD: usize = 8;

/// Holds no length: the last word is padded, so a search may find a position past the end.
#[derive(Default)]
pub(super) struct Initials(SmallVec<[[u8; WORD]; 2]>);

impl Initials {
    /// The first position that holds `byte`.
    #[inline(always)]
    pub fn find(&self, byte: u8) -> Option<usize> {
        const ONES: u64 = u64::from_le_bytes([1; WORD]);
        self.0.iter().enumerate().find_map(|(index, &word)| {
            let difference = u64::from_le_bytes(word) ^ (ONES * u64::from(byte));
            // The lowest bit that is set lies in the first byte that is zero.
            let zeros = difference.wrapping_sub(ONES) & !difference & (ONES << 7);
            (zeros != 0).then(|| index * WORD + zeros.trailing_zeros() as usize / 8)
        })
    }

    /// Sets a position that exists, or the one after the last.
    pub fn set(&mut self, position: usize, byte: u8) {
        if position == self.0.len() * WORD {
            self.0.push([0; WORD]);
        }
        self.0.as_flattened_mut()[position] = byte;
    }
}
