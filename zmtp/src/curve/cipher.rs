//! NaCl boxes, in the two layouts that CURVE uses: nonce suffix, tag, ciphertext.

use std::fmt;

use curve25519_dalek::MontgomeryPoint;
use salsa20::cipher::consts::U10;
use zeroize::{Zeroize, Zeroizing};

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
        let shared =
            Zeroizing::new(MontgomeryPoint(*theirs.as_bytes()).mul_clamped(*ours.as_bytes()));
        if *shared == MontgomeryPoint([0; 32]) {
            return None;
        }
        let mut key = salsa20::hsalsa::<U10>(shared.as_bytes().into(), &Default::default());
        let cipher = Self(Zeroizing::new(key.into()));
        key[..].zeroize();
        Some(cipher)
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
        let mut content = ciphertext.to_vec();
        secretbox::open(&self.0, &nonce(prefix, suffix), &mut content, tag).then_some(content)
    }

    #[inline]
    fn seal(&self, prefix: &[u8], suffix: &[u8], parts: &[&[u8]], out: &mut Vec<u8>) {
        append(&[suffix, &[0; TAG]], out);
        let start = out.len();
        append(parts, out);
        let tag = secretbox::seal(&self.0, &nonce(prefix, suffix), &mut out[start..]);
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

#[cfg(not(feature = "curve-simd"))]
mod secretbox {
    use crypto_secretbox::{AeadInPlace, KeyInit, XSalsa20Poly1305};

    pub(super) fn seal(key: &[u8; 32], nonce: &[u8; 24], data: &mut [u8]) -> [u8; 16] {
        XSalsa20Poly1305::new(key.into())
            .encrypt_in_place_detached(nonce.into(), &[], data)
            .expect("only associated data is refused")
            .into()
    }

    pub(super) fn open(key: &[u8; 32], nonce: &[u8; 24], data: &mut [u8], tag: &[u8; 16]) -> bool {
        XSalsa20Poly1305::new(key.into())
            .decrypt_in_place_detached(nonce.into(), &[], data, tag.into())
            .is_ok()
    }
}

#[cfg(feature = "curve-simd")]
mod secretbox {
    use dryoc::classic::crypto_box::{
        crypto_box_detached_afternm_inplace, crypto_box_open_detached_afternm_inplace,
    };

    pub(super) fn seal(key: &[u8; 32], nonce: &[u8; 24], data: &mut [u8]) -> [u8; 16] {
        let mut tag = [0; 16];
        crypto_box_detached_afternm_inplace(data, &mut tag, nonce, key);
        tag
    }

    pub(super) fn open(key: &[u8; 32], nonce: &[u8; 24], data: &mut [u8], tag: &[u8; 16]) -> bool {
        crypto_box_open_detached_afternm_inplace(data, tag, nonce, key).is_ok()
    }
}
