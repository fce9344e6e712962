//! The security options, which choose the mechanism and the role as a side effect.

use std::ffi::c_int;

use zeroize::Zeroizing;
use zestmq::security::{PublicKey, SecretKey, Security};

use super::{Loose, Reading, integer_of, short};
use crate::constants::*;
use crate::errno::{Result, ensure, invalid};
use crate::keys;
use crate::zap::Zap;

/// Boxed, since a socket is moved as it closes, and the place that it leaves is not wiped.
type Key = Box<Zeroizing<[u8; 32]>>;

#[derive(Default)]
pub struct Credentials {
    mechanism: c_int,
    is_server: bool,
    pub domain: Vec<u8>,
    username: Vec<u8>,
    password: Zeroizing<Vec<u8>>,
    public_key: Key,
    secret_key: Key,
    server_key: Key,
}

impl Credentials {
    pub fn set(&mut self, option: c_int, value: Option<&[u8]>) -> Result<()> {
        let bytes = value.unwrap_or_default();
        match option {
            ZMQ_ZAP_DOMAIN => self.domain = short(bytes)?.to_vec(),
            ZMQ_PLAIN_SERVER | ZMQ_CURVE_SERVER => {
                let on = integer_of(bytes)?;
                ensure(matches!(on, 0 | 1), libc::EINVAL)?;
                let mechanism = if option == ZMQ_PLAIN_SERVER { ZMQ_PLAIN } else { ZMQ_CURVE };
                self.is_server = on == 1;
                self.mechanism = if self.is_server { mechanism } else { ZMQ_NULL };
            }
            ZMQ_PLAIN_USERNAME | ZMQ_PLAIN_PASSWORD if value.is_none() => self.mechanism = ZMQ_NULL,
            ZMQ_PLAIN_USERNAME => {
                self.username = short(bytes)?.to_vec();
                (self.mechanism, self.is_server) = (ZMQ_PLAIN, false);
            }
            ZMQ_PLAIN_PASSWORD => {
                self.password = short(bytes)?.to_vec().into();
                (self.mechanism, self.is_server) = (ZMQ_PLAIN, false);
            }
            ZMQ_CURVE_PUBLICKEY => (self.public_key, self.mechanism) = (key_of(bytes)?, ZMQ_CURVE),
            ZMQ_CURVE_SECRETKEY => (self.secret_key, self.mechanism) = (key_of(bytes)?, ZMQ_CURVE),
            ZMQ_CURVE_SERVERKEY => {
                self.server_key = key_of(bytes)?;
                (self.mechanism, self.is_server) = (ZMQ_CURVE, false);
            }
            _ => return Err(libc::EINVAL),
        }
        Ok(())
    }

    pub fn get(&self, option: c_int) -> Result<Reading<'_>> {
        let serves =
            |mechanism| Reading::Integer((self.is_server && self.mechanism == mechanism).into());
        Ok(match option {
            ZMQ_MECHANISM => Reading::Integer(self.mechanism),
            ZMQ_ZAP_DOMAIN => Reading::Text(&self.domain),
            ZMQ_PLAIN_SERVER => serves(ZMQ_PLAIN),
            ZMQ_PLAIN_USERNAME => Reading::Text(&self.username),
            ZMQ_PLAIN_PASSWORD => Reading::Text(&self.password),
            ZMQ_CURVE_SERVER => serves(ZMQ_CURVE),
            ZMQ_CURVE_PUBLICKEY => Reading::Key(&self.public_key),
            ZMQ_CURVE_SECRETKEY => Reading::Key(&self.secret_key),
            ZMQ_CURVE_SERVERKEY => Reading::Key(&self.server_key),
            _ => return Err(libc::EINVAL),
        })
    }

    pub fn security(&self, zap: Zap) -> Result<Security> {
        let secret_key = || given(&self.secret_key, "ZMQ_CURVE_SECRETKEY").map(SecretKey::from);
        Ok(match (self.mechanism, self.is_server) {
            (ZMQ_PLAIN, true) => Security::plain_server(zap),
            (ZMQ_PLAIN, false) => {
                Security::plain_client(&self.username, &*self.password).map_err(|_| libc::EINVAL)?
            }
            (ZMQ_CURVE, true) => Security::curve_server(secret_key()?, zap),
            (ZMQ_CURVE, false) => {
                let server_key = given(&self.server_key, "ZMQ_CURVE_SERVERKEY")?;
                Security::curve_client(PublicKey::from(*server_key), secret_key()?)
            }
            _ if self.domain.is_empty() => Security::default(),
            _ => Security::null(zap),
        })
    }
}

/// A key that was never set is all zeros, which is no secret.
fn given<'a>(key: &'a Key, option: &str) -> Result<&'a [u8; 32]> {
    if ***key == [0; 32] && !Loose::ZeroCurveKeys.is_restored()? {
        return Err(invalid(format!("CURVE needs a key in {option} before a bind or a connect")));
    }
    Ok(key)
}

/// A key is 32 bytes, or 40 characters of Z85 with or without a terminator.
fn key_of(value: &[u8]) -> Result<Key> {
    let decoded = match value.len() {
        40 | 41 => &keys::decode(&value[..40])?[..],
        _ => value,
    };
    let mut key = Key::default();
    ensure(decoded.len() == key.len(), libc::EINVAL)?;
    key.copy_from_slice(decoded);
    Ok(key)
}
