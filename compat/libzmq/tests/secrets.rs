//! Searches all memory that is freed for the secrets that a program gave the C library.

#![cfg(feature = "transports")]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ffi::{CStr, CString, c_int, c_void};
use std::io::{Read, Write};
use std::net::TcpListener;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use zestmq_libzmq::unsigned::*;
use zestmq_libzmq::*;

const CURVE_KEY: &[u8; 32] = b"thirty-two bytes of CURVE secret";
const PLAIN_PASSWORD: &[u8] = b"the password that PLAIN sends";
const SOCKS_PASSWORD: &[u8] = b"the password that the SOCKS proxy asks of us";

struct Secret(&'static str, &'static [u8], AtomicBool);

static SECRETS: OnceLock<Vec<Secret>> = OnceLock::new();

struct Searching;

#[global_allocator]
static ALLOCATOR: Searching = Searching;

// SAFETY: the system does the work. Growing a block frees the old one, and so searches it.
unsafe impl GlobalAlloc for Searching {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let bytes = unsafe { std::slice::from_raw_parts(block, layout.size()) };
        for Secret(_, secret, was_freed) in SECRETS.get().into_iter().flatten() {
            was_freed.fetch_or(memchr::memmem::find(bytes, secret).is_some(), Ordering::Relaxed);
        }
        unsafe { System.dealloc(block, layout) }
    }
}

fn open(context: *mut c_void, options: &[(u32, &[u8])]) -> *mut c_void {
    let socket = unsafe { zmq_socket(context, ZMQ_DEALER as c_int) };
    for (option, value) in options {
        let (option, bytes) = (*option as c_int, value.as_ptr().cast());
        assert_eq!(unsafe { zmq_setsockopt(socket, option, bytes, value.len()) }, 0);
    }
    socket
}

/// Plays the peer of a socket that dials, until that has sent its password.
fn hear_password(listener: &TcpListener, prompt: &[u8], password: &[u8]) {
    let (mut peer, _) = listener.accept().unwrap();
    peer.write_all(prompt).unwrap();
    let (mut heard, mut length) = ([0; 512], 0);
    while !heard[..length].ends_with(password) {
        peer.read_exact(&mut heard[length..=length]).unwrap();
        length += 1;
    }
}

#[test]
fn no_secret_is_freed_unwiped() {
    let pair = Box::leak(Box::new(rcgen::generate_simple_self_signed(["a.test".into()]).unwrap()));
    let (certificate, tls_key) = (pair.cert.pem(), &*pair.signing_key.serialize_pem().leak());
    let curve_text = &*z85::encode(CURVE_KEY).leak();
    let secrets = [
        ("CURVE key", &CURVE_KEY[..24]),
        ("CURVE key's text", &curve_text.as_bytes()[..30]),
        ("PLAIN password", PLAIN_PASSWORD),
        ("SOCKS password", &SOCKS_PASSWORD[20..]),
        ("TLS key's text", tls_key.lines().nth(2).unwrap().as_bytes()),
        ("TLS key", &pair.signing_key.serialized_der()[36..68]),
    ];
    SECRETS.get_or_init(|| secrets.map(|(name, it)| Secret(name, it, false.into())).into());

    let [server, proxy] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let endpoint = CString::new(format!("tcp://{}", server.local_addr().unwrap())).unwrap();
    let context = zmq_ctx_new();
    let curve = [
        (ZMQ_CURVE_SERVER, &1_i32.to_ne_bytes()[..]),
        (ZMQ_CURVE_SECRETKEY, curve_text.as_bytes()),
    ];
    let tls = [(ZMQ_WSS_CERT_PEM, certificate.as_bytes()), (ZMQ_WSS_KEY_PEM, tls_key.as_bytes())];
    let plain = [(ZMQ_PLAIN_USERNAME, &b"me"[..]), (ZMQ_PLAIN_PASSWORD, PLAIN_PASSWORD)];
    let address = proxy.local_addr().unwrap().to_string();
    let socks = [
        (ZMQ_SOCKS_PROXY, address.as_bytes()),
        (ZMQ_SOCKS_USERNAME, b"me"),
        (ZMQ_SOCKS_PASSWORD, SOCKS_PASSWORD),
    ];
    let sockets = [&curve[..], &tls, &plain, &socks].map(|options| open(context, options));

    let (mut greeting, mut mistyped) = ([0; 64], [0; 41]);
    greeting[..17].copy_from_slice(b"\xFF\0\0\0\0\0\0\0\0\x7F\x03\x01PLAIN");
    mistyped[..40].copy_from_slice(curve_text.as_bytes());
    mistyped[39] = b'~';
    let mistyped = CStr::from_bytes_with_nul(&mistyped).unwrap();
    unsafe {
        assert_eq!(zmq_curve_public([0; 41].as_mut_ptr(), mistyped.as_ptr()), -1);
        assert_eq!(zmq_bind(sockets[0], c"tcp://127.0.0.1:*".as_ptr()), 0);
        assert_eq!(zmq_bind(sockets[1], c"wss://127.0.0.1:*".as_ptr()), 0);
        assert_eq!(zmq_connect(sockets[2], endpoint.as_ptr()), 0);
        assert_eq!(zmq_connect(sockets[3], endpoint.as_ptr()), 0);
        hear_password(&server, &greeting, PLAIN_PASSWORD);
        hear_password(&proxy, b"\x05\x02", SOCKS_PASSWORD);
        assert_eq!(sockets.map(|socket| zmq_close(socket)), [0; 4]);
        assert_eq!(zmq_ctx_term(context), 0);
    }
    let freed = SECRETS.get().unwrap().iter().filter(|it| it.2.load(Ordering::Relaxed));
    assert_eq!(freed.map(|it| it.0).collect::<Vec<_>>(), [""; 0]);
}
