//! `keygen`, and the manners that every command has.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use zestmq_tests::Place;

use crate::process::{Folder, Process, run, zestmq};

#[test]
fn keygen_guards_the_secret_and_overwrites_nothing() {
    run(async || {
        let folder = Folder::new();
        let name = folder.path("eu.server");
        let key = Process::shell(&format!("umask 0; $0 keygen {name}")).succeeds().await.stdout;
        let (public, secret) = (format!("{name}.key"), format!("{name}.key_secret"));
        let secret_text = fs::read_to_string(&secret).unwrap();
        assert_eq!(key.trim().len(), 40);
        assert!(fs::read_to_string(&public).unwrap().contains(key.trim()));
        assert_eq!(fs::metadata(&secret).unwrap().permissions().mode() & 0o777, 0o600);

        zestmq!("keygen {public}").fails().await.said(&public).said("exists");
        fs::remove_file(&public).unwrap();
        zestmq!("keygen {name}").fails().await.said(&secret);
        assert_eq!(fs::read_to_string(&secret).unwrap(), secret_text);
        assert!(!fs::exists(&public).unwrap());
    });
}

#[test]
fn help_has_examples() {
    run(async || {
        for command in
            ["", "copy ", "cat ", "top ", "record ", "replay ", "proxy ", "keygen ", "completions "]
        {
            assert!(
                zestmq!("{command}--help").succeeds().await.stdout.contains("Examples:"),
                "{command}"
            );
        }
    });
}

#[test]
fn bash_completes_options() {
    run(async || {
        let script = "source <($0 completions bash); COMP_WORDS=(zestmq copy --fr); COMP_CWORD=2
        _zestmq zestmq --fr copy; echo $COMPREPLY";
        assert_eq!(Process::shell(script).succeeds().await.stdout, "--from\n");
    });
}

#[test]
fn rust_log_shows_the_librarys_log() {
    run(async || {
        let place = Place::tcp();
        let script = format!("RUST_LOG=zestmq=debug $0 cat pub --bind {place} --send a");
        Process::shell(&script).succeeds().await.said(": listening");
    });
}

#[test]
fn a_closed_pipe_ends_it_quietly() {
    run(async || {
        let place = Place::ipc();
        let _source = Process::shell(&format!("exec $0 cat push --bind {place} < <(yes)"));
        for command in
            ["copy --from - --to - < <(yes)".to_owned(), format!("cat pull --connect {place}")]
        {
            let ended = Process::shell(&format!("$0 {command} | head -n 1")).succeeds().await;
            assert_eq!((&*ended.stdout, &*ended.stderr), ("y\n", ""), "{command}");
        }
    });
}
