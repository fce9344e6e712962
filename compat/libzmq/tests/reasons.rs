//! What `zmq_strerror` says after a failure that has a reason.

use std::ffi::{CStr, c_int};

use zestmq_libzmq::unsigned::*;
use zestmq_libzmq::*;

#[test]
fn a_reason_lasts_until_the_threads_next_failure() {
    let text = || unsafe { CStr::from_ptr(zmq_strerror(libc::EINVAL)) }.to_str().unwrap();
    let (context, plain, on) = (zmq_ctx_new(), text(), 1);
    unsafe {
        let socket = zmq_socket(context, ZMQ_PULL as c_int);
        assert_eq!(zmq_setsockopt(socket, ZMQ_CURVE_SERVER as c_int, (&raw const on).cast(), 4), 0);
        let [first, second] = [(); 2].map(|()| {
            assert_eq!(zmq_bind(socket, c"tcp://127.0.0.1:*".as_ptr()), -1);
            assert_eq!(zmq_errno(), libc::EINVAL);
            text()
        });
        assert!(first.starts_with(plain) && first.contains("ZMQ_CURVE_SECRETKEY"), "{first}");
        assert_eq!(first.as_ptr(), second.as_ptr(), "a repeated failure takes no more memory");
        // On Windows, the system's text ends with its thread.
        assert_eq!(std::thread::spawn(move || text().to_owned()).join().unwrap(), plain);

        assert_eq!((zmq_bind(socket, c"nonsense".as_ptr()), text()), (-1, plain));
        assert_eq!((zmq_close(socket), zmq_ctx_term(context)), (0, 0));
    }
}
