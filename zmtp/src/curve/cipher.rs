//! NaCl boxes, in the two layouts that CURVE uses: nonce suffix, tag, ciphertext.

use std::fmt;

use dryoc::classic::crypto_box::{
    crypto_box_beforenm, crypto_box_detached_afternm_inplace,
    crypto_box_open_detached_afternm_inplace,
};
use zeroize::Zeroizing;

use super::keys::{PublicKey, SecretKey, fill_random};
use crate::command::{append, total_len};

const TAG: usize = 16;

/// The key that two ends share, computed once.
#[derive(Clone)]
pub(super) struct Cipher(Zeroizing<[u8; 32]>);

impl Cipher {
    /// NaCl's `crypto_box_beforenm`. Like libsodium, refuses a key of small order, with which
    /// anyone could compute the result.
    pub(super) fn agree(theirs: &PublicKey, ours: &SecretKey) -> Option<Self> {
        crypto_box_beforenm(theirs.as_bytes(), ours.as_bytes()).ok().map(|key| Self(key.into()))
    }

    pub(super) fn random() -> Self {
        let mut cipher = Self(Zeroizing::default());
        fill_random(&mut *cipher.0);
        cipher
    }

    /// Appends a box of `parts` under a counter that this key and prefix have never been used with.
    pub(super) fn seal_counted(
        &self,
        prefix: &[u8; 16],
        counter: u64,
        parts: &[&[u8]],
        out: &mut Vec<u8>,
    ) {
        self.seal(prefix, &counter.to_be_bytes(), parts, out);
    }

    /// Returns the counter and the content of such a box.
    pub(super) fn open_counted(&self, prefix: &[u8; 16], sealed: &[u8]) -> Option<(u64, Vec<u8>)> {
        Some((u64::from_be_bytes(*sealed.first_chunk()?), self.open(prefix, sealed)?))
    }

    /// Returns a box of `parts` under a random nonce.
    pub(super) fn seal_random(&self, prefix: &[u8; 8], parts: &[&[u8]]) -> Vec<u8> {
        let mut suffix = [0; 16];
        fill_random(&mut suffix);
        // Growing would leave a copy of the plaintext behind.
        let mut sealed = Vec::with_capacity(suffix.len() + TAG + total_len(parts));
        self.seal(prefix, &suffix, parts, &mut sealed);
        sealed
    }

    /// Returns the content of a box of either layout, if it is authentic.
    #[inline]
    pub(super) fn open(&self, prefix: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (suffix, rest) = sealed.split_at_checked(24 - prefix.len())?;
        let (tag, ciphertext) = rest.split_first_chunk()?;
        let (mut content, nonce) = (ciphertext.to_vec(), nonce(prefix, suffix));
        crypto_box_open_detached_afternm_inplace(&mut content, tag, &nonce, &self.0).ok()?;
        Some(content)
    }

    #[inline]
    pub(super) fn seal(&self, prefix: &[u8], suffix: &[u8], parts: &[&[u8]], out: &mut Vec<u8>) {
        append(&[suffix, &[0; TAG]], out);
        let start = out.len();
        append(parts, out);
        let (mut tag, nonce) = ([0; TAG], nonce(prefix, suffix));
        crypto_box_detached_afternm_inplace(&mut out[start..], &mut tag, &nonce, &self.0);
        out[start - TAG..start].copy_from_slice(&tag);
    }
}

impl fmt::Debug for Cipher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cipher").finish_non_exhaustive()
    }
}

#[inline]
fn nonce(prefix: &[u8], suffix: &[u8]) -> [u8; 24] {
    let mut nonce = [0; 24];
    nonce[..prefix.len()].copy_from_slice(prefix);
    nonce[prefix.len()..].copy_from_slice(suffix);
    nonce
}
