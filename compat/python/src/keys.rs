//! CURVE keys. The only copy of a secret that is left unwiped is the one that Python holds.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyString};
use zeroize::Zeroizing;
use zestmq_libzmq as c;

use crate::buffer::Buffer;
use crate::failure::Result;

/// The length of a key in Z85.
const KEY: usize = 40;

/// A new public and secret key, in Z85.
#[pyfunction]
pub fn curve_keypair(py: Python<'_>) -> Result<(Bound<'_, PyBytes>, Bound<'_, PyBytes>)> {
    let (mut public, mut secret) = ([0_u8; KEY + 1], Zeroizing::new([0_u8; KEY + 1]));
    // SAFETY: both have room for a key and its terminator.
    match unsafe { c::zmq_curve_keypair(public.as_mut_ptr().cast(), secret.as_mut_ptr().cast()) } {
        0 => Ok((PyBytes::new(py, &public[..KEY]), PyBytes::new(py, &secret[..KEY]))),
        _ => Err(c::zmq_errno().into()),
    }
}

/// The public half of a key, in Z85.
#[pyfunction]
pub fn curve_public(secret_key: &Bound<'_, PyAny>) -> Result<Vec<u8>> {
    match secret_key.cast::<PyString>() {
        Ok(text) => public_half(text.to_str()?.as_bytes()),
        Err(_) => public_half(Buffer::of(secret_key)?.as_ref()),
    }
}

fn public_half(text: &[u8]) -> Result<Vec<u8>> {
    if text.len() != KEY {
        let fault = format!("A secret key has {KEY} characters of Z85, not {}", text.len());
        return Err(PyValueError::new_err(fault).into());
    }
    let (mut public, mut secret) = ([0_u8; KEY + 1], Zeroizing::new([0_u8; KEY + 1]));
    secret[..KEY].copy_from_slice(text);
    // SAFETY: the one has room for a key, and the other is terminated.
    match unsafe { c::zmq_curve_public(public.as_mut_ptr().cast(), secret.as_ptr().cast()) } {
        0 => Ok(public[..KEY].to_vec()),
        _ => Err(c::zmq_errno().into()),
    }
}
