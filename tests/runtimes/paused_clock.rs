//! A paused clock skips ahead whenever the runtime is idle, so no work may be left to another thread.

use std::time::Duration;

use tokio::time::timeout;
use zestmq::security::{AllowKeys, Certificate, SecretKey, Security};
use zestmq::{Options, Pull, Push};
use zestmq_tests::payload;

#[tokio::test(start_paused = true)]
async fn a_name_a_key_folder_and_a_large_cipher_box_take_no_time() {
    let (folder, server, client) =
        (tempfile::tempdir().unwrap(), SecretKey::generate(), SecretKey::generate());
    let keys = AllowKeys::from_directory(folder.path()).unwrap();
    Certificate::from(client.public_key()).save(folder.path().join("client.key")).unwrap();
    let client = Security::curve_client(server.public_key(), client);
    let push = Push::with_options(Options::default().security(client));
    let pull =
        Pull::with_options(Options::default().security(Security::curve_server(server, keys)));
    let bound = pull.bind("tcp://127.0.0.1:0").await.unwrap().to_string();
    push.connect(bound.replace("127.0.0.1", "localhost")).unwrap();
    push.send(payload(1 << 20)).await.unwrap();
    let message = timeout(Duration::from_secs(60), pull.recv()).await.unwrap().unwrap();
    assert!(message[0] == payload(1 << 20));
}
