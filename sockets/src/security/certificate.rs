//! The key files of pyzmq and czmq.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::str::FromStr;

use zeroize::Zeroizing;
use zestmq_transport::create_private_file;

use super::{KeyError, PublicKey, SecretKey};

const MAX_FILE_SIZE: u64 = 1 << 20;
/// None of these is a Z85 digit. Word processors substitute the curly ones.
const QUOTES: [char; 6] = ['"', '\'', '“', '”', '‘', '’'];

/// A CURVE public key, and perhaps its secret half, as pyzmq and czmq keep them in files.
///
/// A file's `metadata` section is ignored. The methods that touch files block.
///
/// ```no_run
/// use zestmq::security::{Certificate, Security};
///
/// Certificate::generate().save("client.key")?; // also writes client.key_secret
///
/// let server_key = Certificate::load("server.key")?.public_key();
/// let secret_key = Certificate::load_secret_key("client.key_secret")?;
/// let security = Security::curve_client(server_key, secret_key);
/// # Ok::<(), zestmq::security::CertificateError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Certificate {
    public_key: PublicKey,
    secret_key: Option<SecretKey>,
}

impl Certificate {
    /// A certificate with a new key, from [`SecretKey::generate`].
    pub fn generate() -> Self {
        SecretKey::generate().into()
    }

    /// Reads a public or a secret certificate of up to 1 MiB.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, CertificateError> {
        let path = path.as_ref();
        let text = read_text(path)
            .map_err(|source| CertificateError::Read { path: path.into(), source })?;
        text.parse().map_err(|reason| CertificateError::Invalid { path: path.into(), reason })
    }

    /// Reads the secret key from a secret certificate, whose name usually ends in `_secret`.
    pub fn load_secret_key(path: impl AsRef<Path>) -> Result<SecretKey, CertificateError> {
        let path = path.as_ref();
        Self::load(path)?
            .secret_key
            .ok_or_else(|| CertificateError::NotSecret { path: path.into() })
    }

    /// Writes the public certificate to `path`, which should end in `.key`. If there is a secret
    /// key, also writes the secret certificate to `path` + `_secret`, for its owner alone.
    ///
    /// Never overwrites: if either file exists, this fails and leaves nothing behind.
    pub fn save(&self, path: impl AsRef<Path>) -> Result<(), CertificateError> {
        let path = path.as_ref();
        let keys = format!("\nmetadata\ncurve\n    public-key = \"{}\"\n", self.public_key);
        create(path, false, &["#   A ZeroMQ CURVE public key. Give it to your peers.\n", &keys])?;
        let Some(secret_key) = &self.secret_key else { return Ok(()) };
        let mut secret_path = path.as_os_str().to_owned();
        secret_path.push("_secret");
        let banner = "#   A ZeroMQ CURVE secret key. Let nobody else read this file.\n";
        let parts = [banner, &keys, "    secret-key = \"", &secret_key.to_z85(), "\"\n"];
        create(secret_path.as_ref(), true, &parts).inspect_err(|_| discard(path))
    }

    /// The public key.
    pub fn public_key(&self) -> PublicKey {
        self.public_key
    }

    /// The secret key, unless this is a public certificate.
    pub fn secret_key(&self) -> Option<&SecretKey> {
        self.secret_key.as_ref()
    }
}

impl From<PublicKey> for Certificate {
    fn from(public_key: PublicKey) -> Self {
        Self { public_key, secret_key: None }
    }
}

impl From<SecretKey> for Certificate {
    fn from(secret_key: SecretKey) -> Self {
        Self { public_key: secret_key.public_key(), secret_key: Some(secret_key) }
    }
}

impl FromStr for Certificate {
    type Err = InvalidCertificate;

    /// Reads the text of a certificate file.
    fn from_str(text: &str) -> Result<Self, InvalidCertificate> {
        if text.contains('\0') {
            return Err(InvalidCertificate::NotText);
        }
        let mut found: Option<Self> = None;
        for (line, name, value) in settings(text) {
            let key = if name.eq_ignore_ascii_case("public-key") {
                value.parse::<PublicKey>().map(Self::from)
            } else if name.eq_ignore_ascii_case("secret-key") {
                value.parse::<SecretKey>().map(Self::from)
            } else {
                continue;
            };
            let key = key.map_err(|reason| InvalidCertificate::BadKey { line, reason })?;
            let found = found.get_or_insert_with(|| key.public_key.into());
            if found.public_key != key.public_key {
                return Err(InvalidCertificate::KeysDiffer { line });
            }
            found.secret_key = key.secret_key.or(found.secret_key.take());
        }
        found.ok_or(InvalidCertificate::NoKey)
    }
}

/// The line number, name and first word of each `name = value` outside the `metadata` section.
fn settings(text: &str) -> impl Iterator<Item = (usize, &str, &str)> {
    let lines = text.trim_start_matches('\u{feff}').lines().flat_map(|line| line.split('\r'));
    let mut in_metadata = false;
    lines.map(str::trim).zip(1..).filter_map(move |(line, number)| {
        let uncommented = line.split('#').next()?.trim_end();
        if uncommented.eq_ignore_ascii_case("metadata") {
            in_metadata = true;
        } else if uncommented.eq_ignore_ascii_case("curve") {
            in_metadata = false;
        }
        if in_metadata || !uncommented.contains('=') {
            return None;
        }
        let (name, value) = line.split_once('=')?;
        // '#' is a Z85 digit, so only a quote or a space can end a key.
        let ends_key = |c: char| c.is_whitespace() || QUOTES.contains(&c);
        Some((number, name.trim_end(), value.trim_start_matches(ends_key).split(ends_key).next()?))
    })
}

fn read_text(path: &Path) -> io::Result<Zeroizing<String>> {
    // Room for any ordinary file, since growing would leave copies of the secret behind.
    let mut bytes = Zeroizing::new(Vec::with_capacity(16 << 10));
    if File::open(path)?.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes)? as u64 > MAX_FILE_SIZE {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, "it is larger than 1 MiB"));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned().into())
}

fn create(path: &Path, owner_only: bool, parts: &[&str]) -> Result<(), CertificateError> {
    let unwritable = |source| CertificateError::Write { path: path.into(), source };
    let file = if owner_only { create_private_file(path) } else { File::create_new(path) };
    let mut file = file.map_err(unwritable)?;
    let written = file.write_all(Zeroizing::new(parts.concat()).as_bytes());
    written.inspect_err(|_| discard(path)).map_err(unwritable)
}

/// Removes a file that was just made. The error worth reporting is the one that led here.
fn discard(path: &Path) {
    let _ = fs::remove_file(path);
}

/// A certificate file that could not be used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum CertificateError {
    /// The file or directory could not be read.
    #[error("cannot read {}: {source}", path.display())]
    Read {
        /// The file or directory.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The file could not be written, perhaps because it exists.
    #[error("cannot write {}: {source}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// What the system said.
        source: io::Error,
    },
    /// The file's text is not a certificate.
    #[error("{} is not a CURVE certificate: {reason}", path.display())]
    Invalid {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        #[source]
        reason: InvalidCertificate,
    },
    /// A secret key was wanted, and the file is a public certificate.
    #[error("{} holds no secret key; that is in the file whose name ends in _secret", path.display())]
    NotSecret {
        /// The file.
        path: PathBuf,
    },
}

/// What is wrong with a certificate's text. It never repeats the text, which may be secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidCertificate {
    /// It contains zero bytes.
    #[error("it is binary or UTF-16, and must be UTF-8 text")]
    NotText,
    /// It contains no key.
    #[error("it has no `public-key = ...` line in its `curve` section")]
    NoKey,
    /// A key is badly written.
    #[error("line {line}: {reason}")]
    BadKey {
        /// The line, counted from 1.
        line: usize,
        /// What is wrong with the key.
        reason: KeyError,
    },
    /// Two keys are not halves of one pair.
    #[error("line {line}: this key does not belong with the one before it")]
    KeysDiffer {
        /// The line of the second key, counted from 1.
        line: usize,
    },
}
