//! A connection's bytes, in two short queues that can be cut anywhere.

use std::collections::VecDeque;
use std::io::{self, IoSlice};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::task::Wake;

use crate::lock;

/// Whether a task has been woken.
pub struct Signal(AtomicBool);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

impl Signal {
    pub fn take(&self) -> bool {
        self.0.swap(false, Relaxed)
    }
}

/// What one side has written. Side 0 has dialled.
#[derive(Default)]
struct Way {
    bytes: VecDeque<u8>,
    /// What was written after a cut, and what that cut destroyed.
    lost: Vec<u8>,
    /// How many more bytes pass before the connection is cut.
    allowance: Option<usize>,
    /// Its reader finds the end of the stream after those bytes.
    has_ended: bool,
}

pub struct Kernel {
    ways: Mutex<[Way; 2]>,
    capacity: usize,
    is_cut: AtomicBool,
    pub signals: [Arc<Signal>; 2],
}

impl Kernel {
    /// It is cut once either side has written its allowance. Only the dialler notices that.
    pub fn new(capacity: usize, allowances: [Option<usize>; 2]) -> Arc<Self> {
        let ways = Mutex::new(allowances.map(|allowance| Way { allowance, ..Way::default() }));
        let signals = [(); 2].map(|()| Arc::new(Signal(true.into())));
        Arc::new(Self { ways, capacity, is_cut: false.into(), signals })
    }

    pub fn write(&self, side: usize, slices: &[IoSlice<'_>]) -> io::Result<usize> {
        let mut ways = lock(&self.ways);
        let way = &mut ways[side];
        let room = self.capacity.saturating_sub(way.bytes.len() + way.lost.len());
        let mut bytes = Vec::new();
        for slice in slices {
            bytes.extend_from_slice(&slice[..slice.len().min(room - bytes.len())]);
        }
        let passed =
            if self.is_cut() { 0 } else { bytes.len().min(way.allowance.unwrap_or(usize::MAX)) };
        way.bytes.extend(&bytes[..passed]);
        way.lost.extend(&bytes[passed..]);
        way.allowance = way.allowance.map(|left| left - passed);
        let is_spent = way.allowance == Some(0) && !self.is_cut();
        drop(ways);
        if is_spent {
            self.cut([usize::MAX; 2]);
        } else if passed > 0 {
            self.signals[1 - side].wake_by_ref();
        }
        if bytes.is_empty() { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(bytes.len()) }
    }

    /// Appends up to `most` bytes. Returns whether more are there.
    pub fn read(&self, side: usize, most: usize, input: &mut Vec<u8>) -> bool {
        let way = &mut lock(&self.ways)[1 - side];
        if way.bytes.len() + way.lost.len() >= self.capacity && !way.bytes.is_empty() {
            self.signals[1 - side].wake_by_ref();
        }
        input.extend(way.bytes.drain(..most.min(way.bytes.len())));
        !way.bytes.is_empty()
    }

    /// Whether the other side has hung up, even if what it wrote is still unread.
    pub fn has_ended_for(&self, side: usize) -> bool {
        lock(&self.ways)[1 - side].has_ended
    }

    /// Has the other side find the end of the stream, unless a cut hides that.
    pub fn shut_down(&self, side: usize) {
        if !self.is_cut() {
            self.tell(1 - side);
        }
    }

    pub fn tell(&self, side: usize) {
        lock(&self.ways)[1 - side].has_ended = true;
        self.signals[side].wake_by_ref();
    }

    pub fn is_cut(&self) -> bool {
        self.is_cut.load(Relaxed)
    }

    /// Destroys all but the first so many bytes that each side has written, and tells the dialler.
    pub fn cut(&self, spared: [usize; 2]) {
        self.is_cut.store(true, Relaxed);
        for (way, spared) in lock(&self.ways).iter_mut().zip(spared) {
            let destroyed = way.bytes.split_off(spared.min(way.bytes.len()));
            way.lost.splice(..0, destroyed);
        }
        self.tell(0);
    }

    /// All that this side wrote and the other has not read.
    pub fn unread(&self, side: usize) -> Vec<u8> {
        let way = &lock(&self.ways)[side];
        way.bytes.iter().chain(&way.lost).copied().collect()
    }
}
