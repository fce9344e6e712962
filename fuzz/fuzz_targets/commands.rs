//! Commands and metadata: whatever parses survives being written and read again.
#![no_main]

use std::time::Duration;

use libfuzzer_sys::fuzz_target;
use zestmq_fuzz::{End, config, connected, converse, split_frames};
use zestmq_zmtp::{Command, Config, Extension, Limits, Mechanism, Metadata, ShmCommand};

fuzz_target!(|input: &[u8]| {
    if let Ok(command) = Command::parse(input) {
        command_round_trips(command);
    }
    if let Some(command) = Extension::parse(input) {
        assert_eq!(command.body(), input);
    }
    if let Ok(Some(command)) = ShmCommand::parse(input) {
        let mut wire = Vec::new();
        command.write(&mut wire);
        assert_eq!(ShmCommand::parse(split_frames(&wire)[0].1), Ok(Some(command)));
    }
    if let Ok(metadata) = Metadata::parse(input) {
        metadata_round_trips(metadata);
    }
});

fn command_round_trips(mut command: Command<'_>) {
    let (end, _) = connected((Mechanism::Null, Mechanism::Null), Limits::default());
    let mut wire = Vec::new();
    end.session.unwrap().encoder.command(command, &mut wire);
    if let Command::Ping { ttl, .. } = &mut command {
        *ttl = Duration::from_millis(65_500).min(*ttl);
    }
    match split_frames(&wire)[..] {
        [(_, body)] => assert_eq!(Command::parse(body), Ok(command)),
        _ => assert!(wire.is_empty() && command == Command::Other),
    }
}

fn metadata_round_trips(metadata: Metadata) {
    let mut sender = End::new(Config { metadata: metadata.clone(), ..config(Mechanism::Null) });
    let mut receiver = End::new(config(Mechanism::Null));
    converse(&mut sender, &mut receiver);
    let mut expected = metadata;
    expected.insert("Socket-Type", b"DEALER");
    expected.insert("Identity", b"");
    assert_eq!(expected.get("socket-type"), Some(&b"DEALER"[..]));
    assert_eq!(receiver.session.unwrap().metadata, expected);
}
