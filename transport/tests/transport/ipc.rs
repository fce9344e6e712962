use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::{MetadataExt, symlink};
use std::os::unix::net::UnixListener;
use std::path::{Path, PathBuf};

use tempfile::TempDir;
use zestmq_transport::{Address, Listener, Settings};

use crate::{bind, bind_with, link};

fn place() -> (TempDir, PathBuf, String) {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("socket");
    let endpoint = format!("ipc://{}", path.display());
    (directory, path, endpoint)
}

#[tokio::test]
async fn a_peer_has_its_credentials_and_the_file_goes_with_the_listener() {
    let (_directory, path, endpoint) = place();
    let mut listener = bind(&endpoint).await.unwrap();
    let owner = fs::metadata(&path).unwrap();
    let pid = std::process::id().try_into().ok();
    let us = Address::Ipc { pid, uid: Some(owner.uid()), gid: Some(owner.gid()) };
    let (dialled, accepted) = link(&mut listener).await;
    assert_eq!([dialled.address, accepted.address], [us.clone(), us]);
    drop(listener);
    assert!(!path.exists());
}

#[tokio::test]
async fn a_stale_socket_file_is_replaced() {
    let (_directory, path, endpoint) = place();
    drop(UnixListener::bind(&path).unwrap());
    link(&mut bind(&endpoint).await.unwrap()).await;
}

#[tokio::test]
async fn a_live_listener_is_neither_replaced_nor_disturbed() {
    let (_directory, path, endpoint) = place();
    let live = UnixListener::bind(&path).unwrap();
    live.set_nonblocking(true).unwrap();
    assert_eq!(bind(&endpoint).await.unwrap_err().kind(), ErrorKind::AddrInUse);
    assert_eq!(live.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert!(path.exists());
}

#[tokio::test]
async fn no_other_kind_of_file_is_deleted() {
    let link_to_stale_socket = |path: &Path| {
        drop(UnixListener::bind(path.with_extension("old"))?);
        symlink(path.with_extension("old"), path)
    };
    let makers: [fn(&Path) -> std::io::Result<()>; 3] =
        [|path| fs::write(path, "precious"), |path| fs::create_dir(path), link_to_stale_socket];
    for make in makers {
        let (_directory, path, endpoint) = place();
        make(&path).unwrap();
        let kind = fs::symlink_metadata(&path).unwrap().file_type();
        assert_eq!(bind(&endpoint).await.unwrap_err().kind(), ErrorKind::AddrInUse);
        assert_eq!(fs::symlink_metadata(&path).unwrap().file_type(), kind);
    }
}

#[tokio::test]
async fn a_replaced_listener_leaves_its_successors_file() {
    let (_directory, _, endpoint) = place();
    let first = bind(&endpoint).await.unwrap();
    let replacing = Settings { takes_over_ipc_path: true, ..Settings::default() };
    let mut second = bind_with(&endpoint, &replacing).await.unwrap();
    drop(first);
    link(&mut second).await;
}

#[tokio::test]
async fn taking_over_a_path_spares_data_and_leaves_the_file() {
    let (_directory, path, endpoint) = place();
    let taking_over = Settings { takes_over_ipc_path: true, ..Settings::default() };
    fs::write(&path, "precious").unwrap();
    assert_eq!(bind_with(&endpoint, &taking_over).await.unwrap_err().kind(), ErrorKind::AddrInUse);
    assert_eq!(fs::read(&path).unwrap(), b"precious");

    fs::write(&path, "").unwrap();
    link(&mut bind_with(&endpoint, &taking_over).await.unwrap()).await;
    assert!(path.exists());
}

#[tokio::test]
async fn the_wildcard_makes_a_private_directory_and_removes_it() {
    let mut listener = bind("ipc://*").await.unwrap();
    let endpoint = listener.endpoint().to_string();
    let directory = Path::new(endpoint.strip_prefix("ipc://").unwrap()).parent().unwrap();
    assert_eq!(fs::metadata(directory).unwrap().mode() & 0o777, 0o700);
    link(&mut listener).await;
    drop(listener);
    assert!(!directory.exists());
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_abstract_name_has_no_terminator() {
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixStream};

    let name = format!("zestmq-transport-{}", std::process::id());
    let mut listener = bind(&format!("ipc://@{name}")).await.unwrap();
    link(&mut listener).await;
    UnixStream::connect_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    assert_eq!(bind(&format!("ipc://@{name}")).await.unwrap_err().kind(), ErrorKind::AddrInUse);
}

#[tokio::test]
async fn an_adopted_listener_keeps_its_file() {
    let (_directory, path, endpoint) = place();
    let original = UnixListener::bind(&path).unwrap();
    let mut listener = Listener::adopt(original.into(), &Settings::default()).unwrap();
    assert_eq!(listener.endpoint().to_string(), endpoint);
    link(&mut listener).await;
    drop(listener);
    assert!(path.exists());
}

#[cfg(all(feature = "shm", target_os = "linux"))]
#[tokio::test]
async fn descriptors_pass_only_between_processes_of_one_user() {
    let mut listener = crate::bind("shm://*").await.unwrap();
    let (mut dialled, mut accepted) = crate::link(&mut listener).await;
    assert!(dialled.pass_descriptors().is_some());
    let zestmq_transport::Address::Ipc { uid: Some(uid), .. } = &mut accepted.address else {
        panic!()
    };
    *uid += 1;
    assert!(accepted.pass_descriptors().is_none());
}
