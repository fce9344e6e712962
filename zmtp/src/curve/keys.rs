use std::fmt;
use std::str::FromStr;

use dryoc::classic::crypto_core::crypto_scalarmult_base;
use zeroize::Zeroizing;

const TEXT_LENGTH: usize = 40;

/// The public half of a CURVE key. It prints and parses as 40 characters of Z85.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct PublicKey([u8; 32]);

impl PublicKey {
    /// The key's 32 bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl From<[u8; 32]> for PublicKey {
    fn from(bytes: [u8; 32]) -> Self {
        Self(bytes)
    }
}

impl FromStr for PublicKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        decode(text).map(|bytes| Self(*bytes))
    }
}

impl fmt::Display for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&z85::encode(self.0))
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PublicKey(\"{self}\")")
    }
}

/// The secret half of a CURVE key. It parses from 40 characters of Z85, is zeroed on drop, and
/// shows only its public half in `Debug`.
#[derive(Clone)]
pub struct SecretKey {
    /// Boxed, so that moving the key leaves no copies behind.
    secret: Box<Zeroizing<[u8; 32]>>,
    public: PublicKey,
}

impl SecretKey {
    /// Makes a new key.
    ///
    /// # Panics
    ///
    /// If the operating system cannot supply random bytes.
    pub fn generate() -> Self {
        let mut secret = Zeroizing::new([0; 32]);
        fill_random(&mut *secret);
        Self::from(&*secret)
    }

    /// The public half.
    pub fn public_key(&self) -> PublicKey {
        self.public
    }

    /// The secret's 32 bytes.
    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.secret
    }

    /// The secret as 40 characters of Z85, zeroed on drop.
    pub fn to_z85(&self) -> impl std::ops::Deref<Target = String> + use<> {
        Zeroizing::new(z85::encode(self.as_bytes()))
    }
}

impl From<&[u8; 32]> for SecretKey {
    fn from(bytes: &[u8; 32]) -> Self {
        let mut public = PublicKey([0; 32]);
        crypto_scalarmult_base(&mut public.0, bytes);
        Self { secret: Box::new(Zeroizing::new(*bytes)), public }
    }
}

impl FromStr for SecretKey {
    type Err = KeyError;

    fn from_str(text: &str) -> Result<Self, KeyError> {
        decode(text).map(|bytes| Self::from(&*bytes))
    }
}

impl fmt::Debug for SecretKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SecretKey").field("public", &self.public).finish_non_exhaustive()
    }
}

/// Text that is not a key. The error never repeats the text, which may be secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    /// The text has this many characters rather than 40.
    #[error("a key is 40 characters of Z85, and this has {0}")]
    Length(usize),
    /// The text is not the Z85 form of 32 bytes.
    #[error("the key is not valid Z85")]
    NotZ85,
}

fn decode(text: &str) -> Result<Zeroizing<[u8; 32]>, KeyError> {
    let length = text.chars().count();
    if length != TEXT_LENGTH {
        return Err(KeyError::Length(length));
    }
    let bytes = Zeroizing::new(z85::decode(text).map_err(|_| KeyError::NotZ85)?);
    bytes[..].try_into().map(Zeroizing::new).map_err(|_| KeyError::NotZ85)
}

pub(super) fn fill_random(bytes: &mut [u8]) {
    getrandom::fill(bytes).expect("the operating system supplies no random bytes");
}
