//! Certificates as the `openssl` command makes them, in handshakes that never leave memory.

#![cfg(unix)]

mod formats;
mod peers;

use std::process::Command;
use std::sync::Arc;

use rustls::{ClientConfig, ClientConnection, Connection, ServerConfig, ServerConnection};
use tempfile::TempDir;
use zestmq_tls::{Identity, Input, Servers};

/// Shell functions. Each makes the certificate `$1`, with the subject `$2`, and its key `$1.key`.
const RECIPES: &str = r#"
set -e
KEY=ed25519 DAYS=1
own() { openssl req -x509 -newkey $KEY -noenc -keyout $1.key -out $1 -subj "$2" $3; }
# $3 is the issuer, and $4 any extensions. With none, OpenSSL before 3.2 makes version 1.
issue() {
    printf "${4-}" >extensions
    openssl req -newkey $KEY -noenc -keyout $1.key -subj "$2" |
        openssl x509 -req -CA $3 -CAkey $3.key -days $DAYS -out $1 ${4:+-extfile extensions}
}
# It signs itself, and has only the extensions in $3. $4 is further arguments.
bare() {
    printf "$3" >extensions
    openssl req -newkey $KEY -noenc -keyout $1.key -subj "$2" |
        openssl x509 -req -signkey $1.key -out $1 -extfile extensions $4
}
# It is longer than RFC 5280 allows.
SERIAL="-set_serial 0x$(printf %060d 0 | tr 0 7)"
own ca /CN=Authority
"#;

/// It starts with an authority, `ca`.
struct Folder(TempDir);

impl Folder {
    fn with(script: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let mut shell = Command::new("sh");
        let output = shell.args(["-c", &[RECIPES, script].concat()]).current_dir(&folder).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Self(folder)
    }

    fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.0.path().join(name)).unwrap()
    }

    fn identity(&self, name: &str) -> Result<Identity, String> {
        let (chain, key) = (self.read(name), self.read(&format!("{name}.key")));
        Identity::new(Input::new(name, &chain), Input::new("key", &key)).map_err(words)
    }

    fn server(&self, name: &str, clients: Option<&str>) -> Result<Arc<ServerConfig>, String> {
        let clients = clients.map(|clients| self.read(clients));
        let clients = clients.as_deref().map(|clients| Input::new("trust", clients));
        zestmq_tls::server(self.identity(name)?, clients).map_err(words)
    }

    fn client(&self, name: Option<&str>, trusted: &str) -> Result<Arc<ClientConfig>, String> {
        let trusted = self.read(trusted);
        let trusted = Some(Input::new("trust", &trusted));
        let servers = Servers { trusted, trusts_system: false, checks_name: true };
        zestmq_tls::client(name.map(|name| self.identity(name)).transpose()?, servers)
            .map_err(words)
    }

    /// What a client that trusts `trusted` makes of the server `leaf`, dialled as `host`.
    fn dial(&self, trusted: &str, host: &str) -> Result<(), String> {
        shake_hands(self.client(None, trusted)?, self.server("leaf", None)?, host)
    }

    /// What a server that trusts `trusted` makes of the client `leaf`.
    fn admit(&self, trusted: &str) -> Result<(), String> {
        shake_hands(
            self.client(Some("leaf"), "ca")?,
            self.server("ca", Some(trusted))?,
            "Authority",
        )
    }
}

fn words(error: zestmq_tls::Error) -> String {
    error.to_string()
}

fn shake_hands(
    client: Arc<ClientConfig>,
    server: Arc<ServerConfig>,
    host: &str,
) -> Result<(), String> {
    let client = ClientConnection::new(client, host.to_owned().try_into().unwrap()).unwrap();
    let mut ends: [Connection; 2] = [client.into(), ServerConnection::new(server).unwrap().into()];
    while ends.iter().any(|end| end.is_handshaking()) {
        let mut flight = Vec::new();
        assert_ne!(ends[0].write_tls(&mut flight).unwrap(), 0);
        let mut rest = &flight[..];
        while !rest.is_empty() {
            ends[1].read_tls(&mut rest).unwrap();
            ends[1].process_new_packets().map_err(|error| {
                format!("{error}; {}", zestmq_tls::cure(&error).unwrap_or_default())
            })?;
        }
        ends.reverse();
    }
    Ok(())
}

#[track_caller]
fn assert_refused(outcome: Result<(), String>, words: &str) {
    assert!(outcome.as_ref().is_err_and(|error| error.contains(words)), "{outcome:?}");
}
