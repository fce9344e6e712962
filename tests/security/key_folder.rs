//! A folder of keys takes effect as it changes.

use std::fs;
use std::path::{Path, PathBuf};

use tempfile::tempdir;
use zestmq::Cause;
use zestmq::security::{AllowAny, AllowKeys, Authenticator, Certificate, SecretKey, Security};
use zestmq_tests::both_flavours;
use zestmq_tests::events::{disconnected, ready};

use crate::{Server, curve_client, server_key};

both_flavours!(a_new_key_counts_at_once, a_revoked_peer_is_disconnected_and_the_others_stay);

fn enrol(folder: &Path, name: &str) -> (Security, PathBuf) {
    let (key, path) = (SecretKey::generate(), folder.join(name));
    Certificate::from(key.public_key()).save(&path).unwrap();
    (curve_client(key), path)
}

async fn serve(folder: &Path) -> Server {
    let keys = AllowAny.and(AllowKeys::from_directory(folder).unwrap());
    Server::start(Security::curve_server(server_key(), keys)).await
}

async fn a_new_key_counts_at_once() {
    let folder = tempdir().unwrap();
    let server = serve(folder.path()).await;
    fs::write(folder.path().join("damaged.key"), "half a certif").unwrap();
    for name in ["first.key", "second.key"] {
        server.admits(enrol(folder.path(), name).0).await;
    }
}

async fn a_revoked_peer_is_disconnected_and_the_others_stay() {
    let ways: [fn(&Path); 3] = [
        |path| fs::remove_file(path).unwrap(),
        |path| fs::rename(path, path.with_extension("revoked")).unwrap(),
        |path| fs::write(path, "").unwrap(),
    ];
    let folder = tempdir().unwrap();
    let mut server = serve(folder.path()).await;
    // The first to come is the one that watches the folder, so that job changes hands each time.
    let mut peers = Vec::new();
    for name in ["a.key", "b.key", "c.key", "stays.key"] {
        let (security, path) = enrol(folder.path(), name);
        peers.push((server.client(security.clone(), "hello").await, security, path));
        ready(&mut server.events).await;
        server.pull.recv().await.unwrap();
    }
    for (revoke, ((_push, events), security, path)) in ways.iter().zip(&mut peers) {
        revoke(path);
        assert!(matches!(disconnected(&mut server.events).await, Cause::Revoked));
        disconnected(events).await;
        assert!(matches!(server.refuses(security.clone()).await[0], Cause::NotAdmitted(_)));
    }
    peers[3].0.0.send("still here").await.unwrap();
    assert_eq!(&server.pull.recv().await.unwrap()[0], b"still here");

    drop(folder);
    assert!(matches!(disconnected(&mut server.events).await, Cause::Revoked));
}
