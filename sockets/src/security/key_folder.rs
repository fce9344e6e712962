//! A folder of public certificates, followed as it changes.
//!
//! It has no task of its own. Peers that ask to be let in read it when they must, and one of those
//! that are in reads it once a second on behalf of all.

use std::collections::{BTreeSet, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use futures_lite::FutureExt;
use tokio::sync::{Mutex, watch};
use zestmq_transport::offload;

use super::{Certificate, CertificateError, PublicKey, Refusal};
use crate::runtime::process::PerProcess;

/// The target of the log lines about key files, which the command always shows.
const KEYS_LOG: &str = "zestmq::keys";
/// How old a reading may be before the folder is read again.
const PERIOD: Duration = Duration::from_secs(1);
/// A key must be missing from two readings this far apart, since a file is empty while it is rewritten.
const SECOND_LOOK: Duration = Duration::from_millis(100);

type Keys = Arc<HashSet<PublicKey>>;

#[derive(Debug)]
pub(super) struct KeyFolder {
    path: PathBuf,
    state: PerProcess<State>,
}

#[derive(Debug, Default)]
struct State {
    /// The keys of the latest reading. Its receivers hear only when a key has gone.
    keys: watch::Sender<Keys>,
    /// Held during a reading.
    latest: Mutex<Latest>,
    /// Held by the connection that reads the folder for all.
    watcher: Mutex<()>,
}

#[derive(Debug, Default)]
struct Latest {
    /// When the last reading that succeeded began.
    began: Option<Instant>,
    /// What has been logged, so that each warning is given once.
    warnings: BTreeSet<String>,
}

#[derive(Default)]
struct Reading {
    keys: HashSet<PublicKey>,
    /// The `*.key` files that are of no use, and the folder itself if it is.
    faults: Vec<CertificateError>,
    warnings: BTreeSet<String>,
}

impl KeyFolder {
    pub fn open(path: &Path) -> Result<Self, CertificateError> {
        let Reading { keys, faults, warnings } = Reading::of(path);
        faults.into_iter().next().map_or(Ok(()), Err)?;
        let mut state = State { keys: watch::Sender::new(keys.into()), ..State::default() };
        state.latest.get_mut().warn(warnings);
        // Absolute, so that it is still found after the working directory has changed.
        let path = std::path::absolute(path).map_err(|source| unreadable(path, source))?;
        Ok(Self { path, state: PerProcess::new(state) })
    }

    /// Only a reading that began after this call can deny a key, since libzmq never dials again
    /// after a denial.
    pub async fn check(&self, key: PublicKey) -> Result<(), Refusal> {
        let (now, keys) = (Instant::now(), &self.state.get().keys);
        let is_known = || keys.borrow().contains(&key);
        let oldest = if is_known() { now.checked_sub(PERIOD).unwrap_or(now) } else { now };
        self.read_unless_done_since(oldest).await.map_err(|_| Refusal::Temporary)?;
        is_known().then_some(()).ok_or(Refusal::Denied)
    }

    /// Waits until the folder no longer has the key.
    pub async fn revoked(self: Arc<Self>, key: PublicKey) {
        let (state, watch_for_all) = (self.state.get(), async {
            let _turn = self.state.get().watcher.lock().await;
            let mut oldest = Instant::now().checked_sub(PERIOD / 2).unwrap_or_else(Instant::now);
            loop {
                let _logged = Box::pin(self.read_unless_done_since(oldest)).await;
                tokio::time::sleep(PERIOD).await;
                oldest = Instant::now();
            }
        });
        let mut keys = state.keys.subscribe();
        async { drop(keys.wait_for(|keys| !keys.contains(&key)).await) }.or(watch_for_all).await;
    }

    /// Fails, and changes nothing, if the system is short of what reading takes. A peer can cause
    /// that by using up descriptors, which must not revoke the others.
    async fn read_unless_done_since(&self, oldest: Instant) -> io::Result<()> {
        let state = self.state.get();
        let mut latest = state.latest.lock().await;
        if latest.began.is_some_and(|began| began >= oldest) {
            return Ok(());
        }
        let (began, path, known) = (Instant::now(), self.path.clone(), state.keys.borrow().clone());
        let (reading, has_lost_keys) = offload(move || Reading::after(&known, &path)).await?;
        let Reading { keys, faults, mut warnings } = reading;
        warnings.extend(faults.iter().map(ToString::to_string));
        latest.warn(warnings);
        if !faults.iter().all(is_lasting) {
            return Err(ErrorKind::ResourceBusy.into());
        }
        latest.began = Some(began);
        state.keys.send_if_modified(|published| {
            *published = keys.into();
            has_lost_keys
        });
        Ok(())
    }
}

impl Latest {
    fn warn(&mut self, warnings: BTreeSet<String>) {
        for warning in warnings.difference(&self.warnings) {
            tracing::warn!(target: KEYS_LOG, "{warning}");
        }
        self.warnings = warnings;
    }
}

impl Reading {
    /// Also returns whether any of the `known` keys has gone.
    fn after(known: &Keys, folder: &Path) -> (Self, bool) {
        let first = Self::of(folder);
        if known.is_subset(&first.keys) {
            return (first, false);
        }
        thread::sleep(SECOND_LOOK);
        let mut second = Self::of(folder);
        second.keys.extend(first.keys.intersection(known));
        let has_lost_keys = !known.is_subset(&second.keys);
        (second, has_lost_keys)
    }

    fn of(folder: &Path) -> Self {
        let mut reading = Self::default();
        let files =
            files_in(folder).map_err(|error| reading.faults.push(unreadable(folder, error)));
        let (counted, others): (Vec<_>, _) = files.into_iter().flatten().partition(|it| counts(it));
        for path in counted {
            match Certificate::load(path) {
                Ok(certificate) => drop(reading.keys.insert(certificate.public_key())),
                Err(fault) => reading.faults.push(fault),
            }
        }
        for path in others.iter().filter(|path| path.is_file()) {
            // A secret certificate usually lies beside its public one.
            if Certificate::load(path).is_ok_and(|it| !reading.keys.contains(&it.public_key())) {
                reading.warnings.insert(format!(
                    "the certificate {} is skipped: only visible files named *.key count",
                    path.display()
                ));
            }
        }
        if reading.keys.is_empty() && reading.faults.is_empty() {
            let folder = folder.display();
            reading
                .warnings
                .insert(format!("{folder} has no *.key certificate, so no client is admitted"));
        }
        reading
    }
}

fn files_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

/// Hidden files are left by editors and file managers, and pyzmq skips them too.
fn counts(path: &Path) -> bool {
    let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes()[0] == b'.');
    !is_hidden && path.extension().is_some_and(|end| end.eq_ignore_ascii_case("key"))
}

fn unreadable(path: &Path, source: io::Error) -> CertificateError {
    CertificateError::Read { path: path.into(), source }
}

/// Whether the fault lies in the file rather than in the system's state at this moment.
fn is_lasting(fault: &CertificateError) -> bool {
    use ErrorKind::{FileTooLarge, IsADirectory, NotADirectory, NotFound, PermissionDenied};
    match fault {
        CertificateError::Read { path, source } => {
            matches!(
                source.kind(),
                NotFound | PermissionDenied | NotADirectory | IsADirectory | FileTooLarge
            ) || !path.exists()
        }
        _ => true,
    }
}
