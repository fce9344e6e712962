//! `ipc://` over Unix sockets, and looking after their files.

use std::fs::{self, DirBuilder};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, ErrorKind};
use std::net::Shutdown;
use std::os::unix::fs::{DirBuilderExt, FileTypeExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::task::{Context, Poll, ready};

use socket2::{Domain, SockAddr, SockRef, Socket, Type};
use tokio::net::{UnixListener, UnixStream};

use crate::endpoint::IpcName;
use crate::error::EndpointError;
use crate::system::descriptor;
use crate::{Settings, Stream};

/// What a bind put in the file system. Dropping it removes that, and nothing else.
#[derive(Debug, Default)]
struct Files {
    socket: Option<(PathBuf, FileId)>,
    directory: Option<PathBuf>,
}

/// Device and inode. An open listener keeps its inode from being reused.
type FileId = (u64, u64);

fn file_id(path: &Path) -> io::Result<FileId> {
    fs::symlink_metadata(path).map(|metadata| (metadata.dev(), metadata.ino()))
}

impl Drop for Files {
    fn drop(&mut self) {
        // Failures are left alone: the next bind replaces a stale socket file.
        if let Some((path, id)) = &self.socket
            && file_id(path).is_ok_and(|current| current == *id)
        {
            let _ = fs::remove_file(path);
        }
        if let Some(directory) = &self.directory {
            let _ = fs::remove_dir(directory);
        }
    }
}

#[derive(Debug)]
pub struct Listener {
    /// Declared first, so that the files go while the socket still marks them as live.
    _files: Files,
    socket: UnixListener,
}

impl Listener {
    /// Listens on `name`, and says what it came to be called.
    pub fn bind(name: &IpcName, settings: &Settings) -> io::Result<(Self, IpcName)> {
        let mut files = Files::default();
        let name = match name {
            IpcName::Temporary => name_in(files.directory.insert(private_directory()?))?,
            _ => name.clone(),
        };
        let address = socket_address(&name)?;
        let socket = settings.open(Domain::UNIX)?;
        if let IpcName::File(path) = &name {
            // Absolute, so that it is still found after the working directory has changed.
            let path = std::path::absolute(path)?;
            if (settings.takes_over_ipc_path && holds_no_data(&path)) || is_stale(&path, &address) {
                // If the file stays, the bind reports it.
                let _ = fs::remove_file(&path);
            }
            socket.bind(&address)?;
            if !settings.takes_over_ipc_path || files.directory.is_some() {
                let id = file_id(&path)?;
                files.socket = Some((path, id));
            }
        } else {
            socket.bind(&address)?;
        }
        settings.listen(&socket)?;
        Ok((Self { _files: files, socket: UnixListener::from_std(socket.into())? }, name))
    }

    /// Takes over a socket that is bound to `address`, unless that has no name.
    pub fn adopt(socket: Socket, address: &SockAddr) -> Option<io::Result<(Self, IpcName)>> {
        let (name, socket) = (name_of(address)?, UnixListener::from_std(socket.into()));
        Some(socket.map(|socket| (Self { _files: Files::default(), socket }, name)))
    }

    pub fn poll_accept(
        &mut self,
        cx: &mut Context<'_>,
        settings: &Settings,
    ) -> Poll<io::Result<Stream>> {
        let (stream, _) = ready!(self.socket.poll_accept(cx))?;
        Poll::Ready(settings.size_buffers(&SockRef::from(&stream)).map(|()| Stream::ipc(stream)))
    }

    pub fn descriptor(&self) -> i64 {
        descriptor(&self.socket)
    }

    /// Takes no more connections.
    pub fn stop(&mut self) {
        let _ = SockRef::from(&self.socket).shutdown(Shutdown::Both);
    }
}

/// Whether `path` is a socket or an empty file, such as `mkstemp` makes to reserve a name.
fn holds_no_data(path: &Path) -> bool {
    fs::symlink_metadata(path)
        .is_ok_and(|found| found.file_type().is_socket() || (found.is_file() && found.len() == 0))
}

/// Whether `path` is a socket file that nobody has open. The probe is a datagram socket: a live
/// listener turns it down as being of the wrong type, and never sees a connection.
fn is_stale(path: &Path, address: &SockAddr) -> bool {
    fs::symlink_metadata(path).is_ok_and(|metadata| metadata.file_type().is_socket())
        && Socket::new(Domain::UNIX, Type::DGRAM, None)
            .and_then(|probe| probe.connect(address))
            .is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused)
}

fn private_directory() -> io::Result<PathBuf> {
    let random = RandomState::new().hash_one(std::process::id());
    let directory = std::path::absolute(std::env::temp_dir())?.join(format!("zestmq-{random:x}"));
    DirBuilder::new().mode(0o700).create(&directory)?;
    Ok(directory)
}

fn name_in(directory: &Path) -> io::Result<IpcName> {
    let path = directory.join("socket");
    let path = path.to_str().ok_or_else(|| {
        io::Error::new(ErrorKind::InvalidFilename, "the temporary directory's path is not UTF-8")
    })?;
    Ok(IpcName::parse(path).map_err(|fault| EndpointError::new(format!("ipc://{path}"), fault))?)
}

/// Never waits: a Unix socket connects at once, or fails if the listener's backlog is full.
pub async fn connect(name: &IpcName, settings: &Settings) -> io::Result<Stream> {
    let socket = settings.open(Domain::UNIX)?;
    socket.connect(&socket_address(name)?)?;
    UnixStream::from_std(socket.into()).map(Stream::ipc)
}

fn socket_address(name: &IpcName) -> io::Result<SockAddr> {
    match name {
        IpcName::File(path) => SockAddr::unix(path),
        IpcName::Abstract(name) if cfg!(any(target_os = "linux", target_os = "android")) => {
            SockAddr::unix(format!("\0{name}"))
        }
        IpcName::Abstract(_) => {
            Err(io::Error::new(ErrorKind::Unsupported, "abstract socket names need Linux"))
        }
        IpcName::Temporary => Err(ErrorKind::InvalidInput.into()),
    }
}

/// The name that a socket made elsewhere is bound to.
fn name_of(address: &SockAddr) -> Option<IpcName> {
    if let Some(path) = address.as_pathname() {
        return Some(IpcName::File(path.to_string_lossy().into_owned()));
    }
    let name = address.as_abstract_namespace()?;
    Some(IpcName::Abstract(String::from_utf8_lossy(name).into_owned()))
}
