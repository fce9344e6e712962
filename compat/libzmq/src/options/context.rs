//! A context's options.

use std::ffi::c_int;

use crate::constants::*;
use crate::errno::{Result, ensure};
use crate::threads::ThreadOptions;

/// What libzmq reports when it uses epoll.
const SOCKET_LIMIT: c_int = 65535;

#[derive(Clone)]
pub struct ContextOptions {
    pub io_threads: c_int,
    pub max_sockets: c_int,
    max_message_size: c_int,
    pub threads: ThreadOptions,
    /// libzmq's choice between two ways to buffer, neither of which programs can see.
    zero_copy_recv: bool,
    pub ipv6: bool,
    pub blocky: bool,
}

impl ContextOptions {
    pub fn new(io_threads: c_int) -> Self {
        Self {
            io_threads,
            max_sockets: ZMQ_MAX_SOCKETS_DFLT,
            max_message_size: c_int::MAX,
            threads: ThreadOptions::default(),
            zero_copy_recv: true,
            ipv6: false,
            blocky: true,
        }
    }

    pub fn set(&mut self, option: c_int, value: c_int) -> Result<()> {
        match (option, value) {
            (ZMQ_IO_THREADS, 0..) => self.io_threads = value,
            (ZMQ_MAX_SOCKETS, 1..) => self.max_sockets = value,
            (ZMQ_MAX_MSGSZ, 0..) => self.max_message_size = value,
            (ZMQ_IPV6, 0..) => self.ipv6 = value != 0,
            (ZMQ_ZERO_COPY_RECV, 0..) => self.zero_copy_recv = value != 0,
            (ZMQ_BLOCKY, 0..) => self.blocky = value != 0,
            (ZMQ_THREAD_PRIORITY, 0..) => self.threads.priority = Some(value),
            (ZMQ_THREAD_SCHED_POLICY, 0..) => self.threads.policy = Some(value),
            (ZMQ_THREAD_NAME_PREFIX, _) => self.threads.name_prefix = value.to_string(),
            (ZMQ_THREAD_AFFINITY_CPU_ADD, 0..) => _ = self.threads.cpus.insert(value),
            (ZMQ_THREAD_AFFINITY_CPU_REMOVE, _) => {
                ensure(self.threads.cpus.remove(&value), libc::EINVAL)?
            }
            _ => return Err(libc::EINVAL),
        }
        Ok(())
    }

    pub fn get(&self, option: c_int) -> Result<c_int> {
        Ok(match option {
            ZMQ_IO_THREADS => self.io_threads,
            ZMQ_MAX_SOCKETS => self.max_sockets,
            ZMQ_MAX_MSGSZ => self.max_message_size,
            ZMQ_IPV6 => self.ipv6.into(),
            ZMQ_ZERO_COPY_RECV => self.zero_copy_recv.into(),
            ZMQ_BLOCKY => self.blocky.into(),
            ZMQ_SOCKET_LIMIT => SOCKET_LIMIT,
            ZMQ_MSG_T_SIZE => size_of::<crate::zmq_msg_t>() as c_int,
            ZMQ_THREAD_SCHED_POLICY => self.threads.policy.unwrap_or(ZMQ_THREAD_SCHED_POLICY_DFLT),
            ZMQ_THREAD_NAME_PREFIX => self.threads.name_prefix.parse().unwrap_or(0),
            _ => return Err(libc::EINVAL),
        })
    }
}
