use std::fmt;

use zeroize::Zeroizing;

#[cfg(feature = "curve")]
use crate::{PublicKey, SecretKey};

/// A security mechanism, and this end's role in it.
#[derive(Clone, Debug, Default)]
pub enum Mechanism {
    /// No credentials and no encryption.
    #[default]
    Null,
    /// Presents a user name and password, in the clear.
    PlainClient {
        /// What to present.
        login: Login,
    },
    /// Asks for a user name and password.
    PlainServer,
    /// Encrypts, and accepts only the server that holds the secret half of `server_key`.
    #[cfg(feature = "curve")]
    CurveClient {
        /// The server's permanent key.
        server_key: PublicKey,
        /// This client's permanent key.
        secret_key: SecretKey,
    },
    /// Encrypts, and learns each client's permanent public key.
    #[cfg(feature = "curve")]
    CurveServer {
        /// This server's permanent key.
        secret_key: SecretKey,
    },
}

impl Mechanism {
    /// `"NULL"`, `"PLAIN"` or `"CURVE"`.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Null => "NULL",
            Self::PlainClient { .. } | Self::PlainServer => "PLAIN",
            #[cfg(feature = "curve")]
            Self::CurveClient { .. } | Self::CurveServer { .. } => "CURVE",
        }
    }

    /// Whether this end is a PLAIN or CURVE server.
    pub fn is_server(&self) -> bool {
        match self {
            Self::PlainServer => true,
            #[cfg(feature = "curve")]
            Self::CurveServer { .. } => true,
            _ => false,
        }
    }
}

/// What a peer presented in its handshake.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Credentials {
    /// Nothing, under the NULL mechanism.
    Null,
    /// A user name and password, under PLAIN.
    Plain(Login),
    /// A permanent key whose secret half the peer has proved that it holds, under CURVE.
    #[cfg(feature = "curve")]
    Curve(PublicKey),
}

impl Credentials {
    /// The part that is no secret.
    pub(crate) fn name(&self) -> &[u8] {
        match self {
            Self::Null => &[],
            Self::Plain(login) => login.username(),
            #[cfg(feature = "curve")]
            Self::Curve(key) => key.as_bytes(),
        }
    }
}

/// A PLAIN user name and password. The password is zeroed on drop and hidden from `Debug`.
#[derive(Clone)]
pub struct Login {
    username: Box<[u8]>,
    password: Zeroizing<Box<[u8]>>,
}

impl Login {
    /// Fails if either is longer than the 255 bytes that PLAIN can carry.
    pub fn new(username: impl AsRef<[u8]>, password: impl AsRef<[u8]>) -> Result<Self, LoginError> {
        match (username.as_ref(), password.as_ref()) {
            (username, _) if username.len() > 255 => Err(LoginError::UsernameTooLong),
            (_, password) if password.len() > 255 => Err(LoginError::PasswordTooLong),
            (username, password) => {
                Ok(Self { username: username.into(), password: Zeroizing::new(password.into()) })
            }
        }
    }

    /// The user name, which need not be UTF-8.
    pub fn username(&self) -> &[u8] {
        &self.username
    }

    /// The password. Compare it in constant time.
    pub fn password(&self) -> &[u8] {
        &self.password
    }
}

impl fmt::Debug for Login {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let username = String::from_utf8_lossy(&self.username);
        f.debug_struct("Login").field("username", &username).finish_non_exhaustive()
    }
}

/// A user name or password that PLAIN cannot carry.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LoginError {
    /// The user name is longer than 255 bytes.
    #[error("a PLAIN user name can be at most 255 bytes long")]
    UsernameTooLong,
    /// The password is longer than 255 bytes.
    #[error("a PLAIN password can be at most 255 bytes long")]
    PasswordTooLong,
}
