//! A peer that sends false descriptors, offsets or tickets loses only its own connection.

use std::io::{IoSlice, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;

use rustix::fs::{self, MemfdFlags, SealFlags};
use rustix::mm::{MapFlags, ProtFlags, mmap};
use rustix::net::{
    self, RecvAncillaryBuffer, RecvAncillaryMessage, SendAncillaryBuffer, SendAncillaryMessage,
};
use zestmq::blocking::{Pull, Push};
use zestmq_tests::{KIB, MIB, Place, wire, within_deadline};

use super::{dial, filled, home};

fn memfd(len: usize, seals: SealFlags) -> OwnedFd {
    let file = fs::memfd_create("false", MemfdFlags::ALLOW_SEALING | MemfdFlags::CLOEXEC).unwrap();
    fs::ftruncate(&file, len as u64).unwrap();
    fs::fcntl_add_seals(&file, seals).unwrap();
    file
}

/// The other end may have hung up already.
fn write(stream: &UnixStream, bytes: &[u8], files: &[OwnedFd]) {
    let (mut space, files) =
        ([MaybeUninit::uninit(); 2048], Vec::from_iter(files.iter().map(AsFd::as_fd)));
    let mut control = SendAncillaryBuffer::new(&mut space);
    assert!(control.push(SendAncillaryMessage::ScmRights(&files)));
    let _ = net::sendmsg(stream, &[IoSlice::new(bytes)], &mut control, net::SendFlags::NOSIGNAL);
}

fn reference(segment: u8, offset: u64, len: u64, padding: usize) -> Vec<u8> {
    let fields =
        [&[0, 0, 0, 0, segment][..], &offset.to_be_bytes(), &[wire::LONG], &len.to_be_bytes()];
    wire::command("SHM-FRAME", &[fields.concat(), vec![0; padding]].concat())
}

#[test]
fn each_falsehood_is_named() {
    within_deadline(|| {
        let (pull, place) = (Pull::new(), Place::shm());
        let mut events = pull.events();
        pull.bind(&place).unwrap();
        let (map, len) = (wire::command("SHM-MAP", &[0]), 64 * KIB as u64);
        let seals = SealFlags::SHRINK | SealFlags::FUTURE_WRITE;
        let sealed = || vec![memfd(MIB, seals)];
        let mapped = |rest: Vec<u8>| [map.clone(), rest].concat();

        let honest = dial(&place, "PUSH", b"2");
        write(&honest, &mapped(reference(0, MIB as u64 - len, len, 512)), &sealed());
        assert!(pull.recv().unwrap()[0] == vec![0; 64 * KIB]);

        let (unsealed, malformed) = ("not a sealed memfd", "malformed shared-memory command");
        for (bytes, files, cause) in [
            (mapped(reference(0, 0, len, 512)), vec![], malformed),
            (mapped(map.clone()), sealed(), malformed),
            (map.clone(), vec![memfd(MIB, SealFlags::SHRINK)], unsealed),
            (map.clone(), vec![memfd(MIB, SealFlags::FUTURE_WRITE)], unsealed),
            (map.clone(), vec![tempfile::tempfile().unwrap().into()], unsealed),
            (map.clone(), vec![std::io::pipe().unwrap().0.into()], unsealed),
            (map.clone(), vec![memfd(0, seals)], "is empty"),
            (map.clone(), vec![memfd(1 << 40, seals)], "larger than 1 GiB"),
            (wire::command("SHM-MAP", &[200]), sealed(), malformed),
            (mapped(reference(0, MIB as u64 - len + 1, len, 512)), sealed(), "ends before"),
            (mapped(reference(0, u64::MAX, len, 512)), sealed(), "ends before"),
            (mapped(reference(0, 0, u64::MAX, 48 * KIB)), sealed(), "limit"),
            (mapped(reference(1, 0, len, 512)), sealed(), malformed),
            (mapped(reference(0, 0, len, 0)), sealed(), malformed),
            (mapped(reference(0, 0, 1, 0)), sealed(), malformed),
            (
                mapped([wire::command("SHM-UNMAP", &[0]), reference(0, 0, len, 512)].concat()),
                sealed(),
                malformed,
            ),
            (wire::command("SHM-FRAME", &[0; 5]), vec![], malformed),
            (wire::command("SHM-FREE", &[0; 4]), vec![], malformed),
            (wire::command("SHM-MAPPED", &[0]), vec![], malformed),
            (wire::command("SHM-UNMAPPED", &[0]), vec![], malformed),
        ] {
            let stream = dial(&place, "PUSH", b"2");
            write(&stream, &bytes, &files);
            let said = events.find_map(|event| Some(event.cause()?.to_string())).unwrap();
            assert!(said.contains(cause), "{said}, where {cause} was due");
        }

        let flooder = dial(&place, "PUSH", b"2");
        (0..2).for_each(|_| write(&flooder, &wire::command("PING", &[0; 2]), &sealed()));
        assert!(
            events
                .find_map(|it| Some(it.cause()?.to_string()))
                .unwrap()
                .contains("more descriptors")
        );

        write(&honest, &wire::message(["still here"]), &[]);
        assert_eq!(pull.recv().unwrap(), "still here".into());
    });
}

#[test]
fn a_receiver_cannot_change_a_segment() {
    within_deadline(|| {
        let (push, place) = (Push::new(), Place::shm());
        push.bind(&place).unwrap();
        let stream = dial(&place, "PULL", b"2");
        push.wait_for_peers(1).unwrap();
        assert!(home(&push.loan(MIB)).is_some());
        push.send(filled(1, MIB)).unwrap();
        let file = loop {
            let (mut space, mut bytes) = ([MaybeUninit::uninit(); 64], [0; 64]);
            let mut control = RecvAncillaryBuffer::new(&mut space);
            let flags = net::RecvFlags::CMSG_CLOEXEC;
            net::recvmsg(&stream, &mut [IoSliceMut::new(&mut bytes)], &mut control, flags).unwrap();
            if let Some(RecvAncillaryMessage::ScmRights(mut files)) = control.drain().next() {
                break files.next().unwrap();
            }
        };
        assert!(rustix::io::pwrite(&file, b"x", 0).is_err() && fs::ftruncate(&file, 0).is_err());
        let hole = fs::FallocateFlags::PUNCH_HOLE | fs::FallocateFlags::KEEP_SIZE;
        assert!(fs::fallocate(&file, hole, 0, 4096).is_err());
        // SAFETY: the system chooses the address.
        assert!(
            unsafe {
                mmap(std::ptr::null_mut(), 4096, ProtFlags::WRITE, MapFlags::SHARED, &file, 0)
            }
            .is_err()
        );
    });
}
