//! Child processes, and the files that they work on.

use std::fmt::Display;
use std::fs;
use std::process::Stdio;

use serde_json::Value;
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, ChildStdout, Command};
use zestmq_tests::libzmq::{Libzmq, Socket};
use zestmq_tests::{Flavour, python};

pub const ZESTMQ: &str = env!("CARGO_BIN_EXE_zestmq");

/// Runs a test under the usual deadline.
pub fn run<F: Future<Output = ()>>(test: impl FnOnce() -> F + Send + 'static) {
    Flavour::CurrentThread.run(test);
}

/// Starts `zestmq` with arguments that are formatted, and then split at spaces.
macro_rules! zestmq {
    ($($line:tt)+) => {
        $crate::process::Process::start($crate::process::ZESTMQ, format!($($line)+).split(' '))
    };
}
pub(crate) use zestmq;

/// A process with pipes for its three streams. It is killed when dropped.
pub struct Process {
    child: Child,
    stdout: BufReader<ChildStdout>,
    stderr: BufReader<ChildStderr>,
    said: String,
}

#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    /// What had not been read yet.
    pub stdout: String,
    pub stderr: String,
}

impl Process {
    pub fn start<'a>(program: &str, args: impl IntoIterator<Item = &'a str>) -> Self {
        let mut child = (Command::new(program)
            .args(args)
            .env_remove("RUST_LOG")
            .env_remove("PGPASSWORD")
            .kill_on_drop(true))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect(program);
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let stderr = BufReader::new(child.stderr.take().unwrap());
        Self { child, stdout, stderr, said: String::new() }
    }

    /// Runs a bash script, in which `$0` is `zestmq`.
    pub fn shell(script: &str) -> Self {
        Self::start("bash", ["-o", "pipefail", "-c", script, ZESTMQ])
    }

    /// Runs `zestmq` on a pseudo-terminal, whose keyboard and screen are our pipes.
    pub fn on_terminal(arguments: &str) -> Self {
        let script = "import pty, sys; pty.spawn(sys.argv[1:])";
        Self::start(&python(), ["-I", "-c", script, ZESTMQ].into_iter().chain(arguments.split(' ')))
    }

    pub async fn write(&mut self, bytes: impl AsRef<[u8]>) {
        self.child.stdin.as_mut().unwrap().write_all(bytes.as_ref()).await.unwrap();
    }

    /// Gives it all of its input.
    pub async fn fed(mut self, bytes: impl AsRef<[u8]>) -> Self {
        self.write(bytes).await;
        self.child.stdin.take();
        self
    }

    pub async fn line(&mut self) -> String {
        let mut line = String::new();
        if self.stdout.read_line(&mut line).await.unwrap() == 0 {
            self.stderr.read_to_string(&mut self.said).await.unwrap();
            panic!("its output ended: {}", self.said);
        }
        line.trim_end_matches('\n').to_owned()
    }

    pub async fn json(&mut self) -> Value {
        serde_json::from_str(&self.line().await).unwrap()
    }

    /// Reads its output up to `text`, which need not end a line.
    pub async fn shows(&mut self, text: &str) -> String {
        let mut shown = Vec::new();
        while !shown.ends_with(text.as_bytes()) {
            let byte = self.stdout.read_u8().await;
            shown.push(byte.unwrap_or_else(|_| panic!("it ended: {}", shown.escape_ascii())));
        }
        String::from_utf8(shown).unwrap()
    }

    /// Waits for the next line on standard error that has `text` in it.
    pub async fn says(&mut self, text: &str) -> String {
        loop {
            let start = self.said.len();
            let length = self.stderr.read_line(&mut self.said).await.unwrap();
            assert_ne!(length, 0, "it never said {text:?}: {}", self.said);
            if self.said[start..].contains(text) {
                return self.said[start..].trim_end().to_owned();
            }
        }
    }

    pub fn signal(&self, name: &str) {
        let script = format!("kill -s {name} {}", self.child.id().unwrap());
        assert!(std::process::Command::new("sh").args(["-c", &script]).status().unwrap().success());
        // Its other threads run on until one of them has taken the signal.
        while cfg!(target_os = "linux") && name == "STOP" && !self.is_stopped() {
            std::thread::yield_now();
        }
    }

    fn is_stopped(&self) -> bool {
        let threads = fs::read_dir(format!("/proc/{}/task", self.child.id().unwrap())).unwrap();
        let mut states =
            threads.flatten().flat_map(|it| fs::read_to_string(it.path().join("status")));
        states.all(|status| status.contains("State:\tT"))
    }

    /// A number from `/proc/PID/status` or `/proc/PID/io`.
    pub fn statistic(&self, file: &str, name: &str) -> u64 {
        let text =
            fs::read_to_string(format!("/proc/{}/{file}", self.child.id().unwrap())).unwrap();
        let mut words = text.split_whitespace().skip_while(|word| *word != name);
        words.nth(1).unwrap().parse().unwrap()
    }

    /// Waits for it to end, with its input still open.
    pub async fn ended(mut self) -> Ended {
        let _input = self.child.stdin.take();
        let mut stdout = Vec::new();
        let (out, err) = tokio::join!(
            self.stdout.read_to_end(&mut stdout),
            self.stderr.read_to_string(&mut self.said)
        );
        out.and(err).unwrap();
        let code = self.child.wait().await.unwrap().code();
        Ended { code, stdout: String::from_utf8_lossy(&stdout).into_owned(), stderr: self.said }
    }

    pub async fn succeeds(self) -> Ended {
        let ended = self.ended().await;
        assert_eq!(ended.code, Some(0), "{ended:#?}");
        ended
    }

    pub async fn fails(self) -> Ended {
        let ended = self.ended().await;
        assert_eq!(ended.code, Some(1), "{ended:#?}");
        ended
    }
}

impl Ended {
    /// Asserts that standard error has `text` exactly once.
    #[track_caller]
    pub fn said(&self, text: &str) -> &Self {
        assert_eq!(self.stderr.matches(text).count(), 1, "{text:?} in {:?}", self.stderr);
        self
    }

    pub fn json_lines(&self) -> Vec<Value> {
        self.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().to_owned()
    }

    /// A file with no line end, and where there is one, with no end at all.
    pub fn zeros(&self) -> String {
        if cfg!(unix) { "/dev/zero".into() } else { self.file("zeros", vec![0; 1 << 20]) }
    }

    pub fn file(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        fs::write(self.path(name), content).unwrap();
        self.path(name)
    }
}

thread_local! {
    /// One process for each test, since starting Python is most of a test's work.
    static LIBZMQ: Libzmq = Libzmq::start();
}

/// A socket of the real libzmq.
pub async fn socket(socket_type: &str) -> Socket {
    LIBZMQ.with(Clone::clone).socket(socket_type).await
}

pub async fn bound(socket_type: &str, place: impl Display) -> Socket {
    let socket = socket(socket_type).await;
    socket.bind(place).await;
    socket
}

pub async fn connected(socket_type: &str, place: impl Display) -> Socket {
    let socket = socket(socket_type).await;
    socket.connect(place).await;
    socket
}

/// A CURVE server of the real libzmq, with the keys that `keygen NAME` wrote.
pub async fn curve_server(socket_type: &str, place: impl Display, name: &str) -> Socket {
    let certificate = fs::read_to_string(format!("{name}.key_secret")).unwrap();
    let secret = certificate.split_once("secret-key").unwrap().1.split('"').nth(1).unwrap();
    let socket = socket(socket_type).await;
    socket.set("CURVE_SERVER", 1).await;
    socket.set("CURVE_SECRETKEY", secret).await;
    socket.bind(place).await;
    socket
}
