//! `ipc://` over named pipes that only this user can open.

#![allow(unsafe_code, reason = "these calls have no safe wrapper")]

mod overlapped;
mod pipe;
#[cfg(test)]
mod tests;
mod user;

use std::fs::OpenOptions;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::{AsRawHandle, HandleOrInvalid, OwnedHandle};
use std::path::{Component, Path, PathBuf};
use std::ptr;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};
use std::time::Duration;

use socket2::{SockAddr, Socket};
use windows_sys::Win32::Foundation::{
    ERROR_ACCESS_DENIED, ERROR_NO_DATA, ERROR_PIPE_BUSY, ERROR_PIPE_CONNECTED, HANDLE,
};
use windows_sys::Win32::Storage::FileSystem::{
    FILE_FLAG_FIRST_PIPE_INSTANCE, FILE_FLAG_OVERLAPPED, PIPE_ACCESS_DUPLEX,
    SECURITY_IDENTIFICATION,
};
use windows_sys::Win32::System::Pipes::{
    ConnectNamedPipe, CreateNamedPipeW, GetNamedPipeClientProcessId, GetNamedPipeServerProcessId,
    PIPE_READMODE_MESSAGE, PIPE_REJECT_REMOTE_CLIENTS, PIPE_TYPE_MESSAGE, PIPE_UNLIMITED_INSTANCES,
    SetNamedPipeHandleState,
};
use windows_sys::core::BOOL;

use self::overlapped::{Call, Handle};
use self::pipe::LONGEST_MESSAGE;
pub use self::pipe::Pipe;
pub use self::user::User;
use crate::endpoint::IpcName;
use crate::{Address, Settings, Stream};

/// What a pipe holds in each direction by default, which is about what a Unix socket does.
const BUFFER: usize = 256 * 1024;
/// Each waiting instance is a handle, so a backlog has no more than this.
const MOST_WAITING: u32 = 32;
/// How often, and how many times, a dial tries again while every instance is taken.
const BUSY_RETRIES: (Duration, u32) = (Duration::from_millis(5), 20);
/// The system's limit on a pipe's name, in UTF-16 units.
const LONGEST_NAME: usize = 256;

fn checked(result: BOOL) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

fn is_error<T>(outcome: &io::Result<T>, code: u32) -> bool {
    outcome.as_ref().is_err_and(|error| error.raw_os_error() == Some(code as i32))
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn wide(text: &str) -> Vec<u16> {
    text.encode_utf16().chain([0]).collect()
}

/// Each user has names of their own. A path is made absolute, and touches no file.
fn pipe_name(user: &User, name: &IpcName, purpose: &str) -> io::Result<String> {
    let name = match name {
        IpcName::File(path) => {
            // Or `/tmp/feed` would be another name on each drive.
            let is_driveless = Path::new(path).components().next() == Some(Component::RootDir);
            let absolute = std::path::absolute(path)?;
            let parts = absolute.components().skip(is_driveless.into());
            parts.collect::<PathBuf>().display().to_string()
        }
        name => name.to_string(),
    };
    // Windows ignores the case of a pipe's name, but wine does not.
    let name = name.replace(['\\', '/'], "|").to_lowercase();
    let name = format!(r"\\.\pipe\zestmq|{}|{name}|{purpose}", user.0);
    if name.encode_utf16().count() > LONGEST_NAME {
        let message = format!("the pipe's name has over {LONGEST_NAME} characters: {name}");
        return Err(io::Error::new(ErrorKind::InvalidFilename, message));
    }
    Ok(name)
}

fn create(user: &User, name: &str, instances: u32, settings: &Settings) -> io::Result<OwnedHandle> {
    // A write that does not fit waits for a reader, and both ends greet before they read.
    let size = |wanted: Option<usize>| {
        wanted.unwrap_or(BUFFER).clamp(LONGEST_MESSAGE, i32::MAX as usize) as u32
    };
    let only = if instances == 1 { FILE_FLAG_FIRST_PIPE_INSTANCE } else { 0 };
    user.with_attributes(|attributes| {
        // SAFETY: the name is terminated, and the handle is new.
        let created = unsafe {
            HandleOrInvalid::from_raw_handle(CreateNamedPipeW(
                wide(name).as_ptr(),
                PIPE_ACCESS_DUPLEX | FILE_FLAG_OVERLAPPED | only,
                PIPE_TYPE_MESSAGE | PIPE_READMODE_MESSAGE | PIPE_REJECT_REMOTE_CLIENTS,
                instances,
                size(settings.send_buffer),
                size(settings.recv_buffer),
                0,
                attributes,
            ))
        };
        created.try_into().map_err(|_| io::Error::last_os_error())
    })
}

fn stream(handle: Handle, ask_pid: unsafe extern "system" fn(HANDLE, *mut u32) -> BOOL) -> Stream {
    let mut pid = 0;
    // SAFETY: the call writes one number.
    let pid = checked(unsafe { ask_pid(handle.raw(), &mut pid) }).ok().map(|()| pid as i32);
    Stream::pipe(Pipe::new(handle), Address::Ipc { pid, uid: None, gid: None })
}

#[derive(Debug)]
pub struct Listener {
    user: User,
    name: String,
    waiting: Vec<(Handle, Call)>,
    /// A second pipe, of one instance, marks the name as bound: the first lasts as long as any connection.
    claim: OwnedHandle,
}

impl Listener {
    /// Listens on `name`, and says what it came to be called.
    pub fn bind(name: &IpcName, settings: &Settings) -> io::Result<(Self, IpcName)> {
        let name = match name {
            IpcName::Temporary => {
                IpcName::Abstract(format!("{:x}", RandomState::new().hash_one(std::process::id())))
            }
            _ => name.clone(),
        };
        let user = User::current()?;
        let claim = create(&user, &pipe_name(&user, &name, "lock")?, 1, settings);
        // Windows denies a second first instance. Wine only counts them.
        if is_error(&claim, ERROR_PIPE_BUSY) || is_error(&claim, ERROR_ACCESS_DENIED) {
            return Err(ErrorKind::AddrInUse.into());
        }
        let claim = claim?;
        let mut listener =
            Self { name: pipe_name(&user, &name, "data")?, user, waiting: Vec::new(), claim };
        listener.refill(settings)?;
        Ok((listener, name))
    }

    /// No socket is a named pipe.
    pub fn adopt(_: Socket, _: &SockAddr) -> Option<io::Result<(Self, IpcName)>> {
        None
    }

    fn refill(&mut self, settings: &Settings) -> io::Result<()> {
        while self.waiting.len() < settings.backlog.clamp(1, MOST_WAITING) as usize {
            let instance = create(&self.user, &self.name, PIPE_UNLIMITED_INSTANCES, settings)?;
            // A pipe's first instance sets the rules for all.
            self.user.check_owns(&instance)?;
            let (handle, mut call) = (Handle::new(instance)?, Call::default());
            // SAFETY: the call needs no buffer.
            let started = unsafe { call.start(|_, it| ConnectNamedPipe(handle.raw(), it)) };
            // Both mean that a peer was quicker.
            if !is_error(&started, ERROR_PIPE_CONNECTED) && !is_error(&started, ERROR_NO_DATA) {
                started?;
            }
            self.waiting.push((handle, call));
        }
        Ok(())
    }

    pub fn poll_accept(
        &mut self,
        cx: &mut Context<'_>,
        settings: &Settings,
    ) -> Poll<io::Result<Stream>> {
        self.refill(settings)?;
        let Some(taken) = self.waiting.iter().position(|(_, call)| call.poll_ended(cx).is_ready())
        else {
            return Poll::Pending;
        };
        let (handle, _) = self.waiting.remove(taken);
        // A failure is met again by the next call, and must not cost this connection.
        let _ = self.refill(settings);
        Poll::Ready(Ok(stream(handle, GetNamedPipeClientProcessId)))
    }

    pub fn descriptor(&self) -> i64 {
        self.claim.as_raw_handle() as i64
    }

    /// Takes no more connections.
    pub fn stop(&mut self) {
        self.waiting.clear();
    }
}

pub async fn connect(name: &IpcName, _: &Settings) -> io::Result<Stream> {
    let (user, mut options) = (User::current()?, OpenOptions::new());
    let name = pipe_name(&user, name, "data")?;
    // The listener may learn who this is, but not act as them.
    options.security_qos_flags(SECURITY_IDENTIFICATION);
    options.read(true).write(true).custom_flags(FILE_FLAG_OVERLAPPED);
    let (pause, retries) = BUSY_RETRIES;
    for _ in 0..retries {
        let opened = options.open(&name);
        if is_error(&opened, ERROR_PIPE_BUSY) {
            tokio::time::sleep(pause).await;
            continue;
        }
        let pipe = OwnedHandle::from(opened?);
        user.check_owns(&pipe)?;
        let (handle, unchanged) = (Handle::new(pipe)?, ptr::null());
        // SAFETY: the call reads one number.
        checked(unsafe {
            SetNamedPipeHandleState(handle.raw(), &PIPE_READMODE_MESSAGE, unchanged, unchanged)
        })?;
        return Ok(stream(handle, GetNamedPipeServerProcessId));
    }
    // The backlog is full, or only the connections of a listener that has gone are left.
    Err(ErrorKind::ConnectionRefused.into())
}
