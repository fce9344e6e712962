//! Z85 and CURVE keys.

use std::ffi::{c_char, c_int};

use zeroize::Zeroizing;
use zestmq::security::SecretKey;

use crate::errno::{Result, boundary, ensure, status};
use crate::foreign;

/// Decodes Z85 as RFC 32 defines it, without the padded tails that the `z85` crate adds.
pub fn decode(text: &[u8]) -> Result<Zeroizing<Vec<u8>>> {
    ensure(!text.is_empty() && text.len().is_multiple_of(5), libc::EINVAL)?;
    let mut data = Zeroizing::new(Vec::with_capacity(text.len() / 5 * 4));
    // At a bad digit the crate frees, unwiped, all that it has decoded. So it gets a group at a time.
    for group in text.chunks(5) {
        let bytes = Zeroizing::new(z85::decode(group).map_err(|_| libc::EINVAL)?);
        ensure(bytes.len() == 4, libc::EINVAL)?;
        data.extend_from_slice(&bytes);
    }
    Ok(data)
}

/// Encodes as Z85, with a terminator.
pub fn encode(data: &[u8]) -> Zeroizing<Vec<u8>> {
    Zeroizing::new([Zeroizing::new(z85::encode(data)).as_bytes(), b"\0"].concat())
}

/// Encodes `size` bytes, a multiple of four.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_z85_encode(
    text: *mut c_char,
    data: *const u8,
    size: usize,
) -> *mut c_char {
    boundary(|| unsafe {
        ensure(size.is_multiple_of(4), libc::EINVAL)?;
        foreign::write(text.cast(), &encode(foreign::bytes(data.cast(), size)?)).map(|()| text)
    })
}

/// Decodes text whose length is a multiple of five.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_z85_decode(data: *mut u8, text: *const c_char) -> *mut u8 {
    boundary(|| unsafe {
        foreign::write(data.cast(), &decode(foreign::text(text)?.as_bytes())?).map(|()| data)
    })
}

/// Makes a new pair of keys.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_curve_keypair(
    public_key: *mut c_char,
    secret_key: *mut c_char,
) -> c_int {
    status(|| unsafe {
        let key = SecretKey::generate();
        foreign::write(public_key.cast(), &encode(key.public_key().as_bytes()))?;
        foreign::write(secret_key.cast(), &encode(key.as_bytes()))
    })
}

/// Derives the public half of a key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zmq_curve_public(
    public_key: *mut c_char,
    secret_key: *const c_char,
) -> c_int {
    status(|| unsafe {
        let secret = decode(foreign::text(secret_key)?.as_bytes())?;
        let key = SecretKey::from(<&[u8; 32]>::try_from(&secret[..]).map_err(|_| libc::EINVAL)?);
        foreign::write(public_key.cast(), &encode(key.public_key().as_bytes()))
    })
}
