//! A real PostgreSQL server for one test.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::PathBuf;
use std::process::{Child, Command};
use std::time::Duration;

use tokio::time::sleep;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};
use zestmq_tests::Place;

use crate::process::Folder;

pub const PASSWORD: &str = "hunter2";

/// Listens on loopback, where it admits the user `me` by [`PASSWORD`].
pub struct Database {
    pub folder: Folder,
    pub place: Place,
    server: Option<Child>,
}

/// A connection of the test's own.
pub struct Sql(pub Client);

impl Database {
    pub async fn start() -> Self {
        let mut database = Self { folder: Folder::new(), place: Place::tcp(), server: None };
        let password_file = database.folder.file("password", PASSWORD);
        let mut initdb = database.program("initdb");
        initdb.args(["--no-sync", "--no-locale", "-E", "UTF8", "-U", "me", "-A", "scram-sha-256"]);
        let made = initdb.args(["--pwfile", &password_file]).output().unwrap();
        assert!(made.status.success(), "{made:?}");
        database.restart(&[]).await;
        database
    }

    /// Debian keeps the server's programs off the path.
    fn program(&self, name: &str) -> Command {
        let versions = fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
        let installed = versions.map(|it| it.path().join("bin").join(name)).find(|it| it.exists());
        let path = installed.unwrap_or(PathBuf::from(name));
        let mut command = Command::new(&path);
        // It refuses to run as root.
        if fs::metadata(self.folder.path("")).unwrap().uid() == 0 {
            command = Command::new("unshare");
            command.args(["--map-user=1", "--map-group=1"]).arg(path);
        }
        command.args(["-D", &self.folder.path("data")]);
        command
    }

    /// Stops it in good order if it runs, and starts it with these further settings.
    pub async fn restart(&mut self, settings: &[&str]) {
        self.stop("INT");
        let port = format!("port={}", self.port());
        // A crash of the server, unlike one of the system, is survived without `fsync`.
        let own = [&*port, "listen_addresses=127.0.0.1", "unix_socket_directories=", "fsync=off"];
        let mut postgres = self.program("postgres");
        postgres.args(own.iter().chain(settings).flat_map(|setting| ["-c", setting]));
        let log = self.folder.path("log");
        self.server = Some(postgres.stderr(File::create(&log).unwrap()).spawn().unwrap());
        while self.try_connect().await.is_none() {
            let end = self.server.as_mut().unwrap().try_wait().unwrap();
            assert_eq!(end, None, "{}", fs::read_to_string(&log).unwrap());
            sleep(Duration::from_millis(10)).await;
        }
    }

    /// Ends it with nothing saved, so that its next start is a recovery.
    pub fn crash(&mut self) {
        self.stop("QUIT");
    }

    fn stop(&mut self, signal: &str) {
        if let Some(mut server) = self.server.take() {
            let script = format!("kill -s {signal} {}", server.id());
            _ = Command::new("sh").args(["-c", &script]).status();
            _ = server.wait();
        }
    }

    /// Writes a file that only its owner can read, as the server demands of its key.
    pub fn private_file(&self, name: &str, content: &str) -> String {
        let path = self.folder.file(name, content);
        fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
        path
    }

    pub fn port(&self) -> &str {
        self.place.endpoint().rsplit(':').next().unwrap()
    }

    pub fn url(&self) -> String {
        url_of(self.place.endpoint())
    }

    pub async fn connect(&self) -> Sql {
        self.try_connect().await.unwrap()
    }

    async fn try_connect(&self) -> Option<Sql> {
        let (client, connection) = tokio_postgres::connect(&self.url(), NoTls).await.ok()?;
        tokio::spawn(connection);
        Some(Sql(client))
    }
}

impl Drop for Database {
    fn drop(&mut self) {
        self.crash();
    }
}

/// The URL of a server that is reached at this `tcp://` endpoint.
pub fn url_of(endpoint: &str) -> String {
    endpoint.replace("tcp://", &format!("postgres://me:{PASSWORD}@")) + "/postgres"
}

impl Sql {
    /// Runs statements, and returns their rows with `|` between the values.
    pub async fn run(&self, statements: &str) -> Vec<String> {
        let answers = self.0.simple_query(statements).await.unwrap().into_iter();
        let row = |answer| {
            let SimpleQueryMessage::Row(row) = answer else { return None };
            let values: Vec<_> = (0..row.len()).map(|at| row.get(at).unwrap_or("null")).collect();
            Some(values.join("|"))
        };
        answers.filter_map(row).collect()
    }

    pub async fn until(&self, condition: &str) {
        while self.run(&format!("SELECT {condition}")).await != ["t"] {
            sleep(Duration::from_millis(2)).await;
        }
    }

    /// The payloads in the table `t`, in the order of their ids.
    pub async fn payloads(&self) -> Vec<String> {
        self.run("SELECT convert_from(payload, 'UTF8') FROM t ORDER BY id").await
    }
}
