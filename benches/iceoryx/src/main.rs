//! The driver for iceoryx2: lossless, with a number in every message that its receiver checks.
//! It has no blocking receive, so its subscribers poll. A round trip takes two services.
//!
//! MODE, to tune it: `spin`, to yield the CPU only after many polls; `queue=N`, the frames that may
//! wait for one subscriber. The workload: `whole`, in which every byte is written in the loaned buffer
//! and read. Otherwise the sender copies each message from a buffer of its own, as with the other libraries.

use std::error::Error;
use std::fs::File;
use std::mem::MaybeUninit;
use std::time::Instant;
use std::{env, hint, io, thread};

use iceoryx2::port::publisher::Publisher;
use iceoryx2::port::subscriber::Subscriber;
use iceoryx2::prelude::*;
use iceoryx2::service::port_factory::publish_subscribe;

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;
type Service = publish_subscribe::PortFactory<ipc::Service, [u8], ()>;
type Sender = Publisher<ipc::Service, [u8], ()>;
type Receiver = Subscriber<ipc::Service, [u8], ()>;

/// Two ends that never yielded would each use up a time slice whenever they shared a CPU.
const SPINS: u32 = 256;

struct Workload {
    body: Vec<u8>,
    count: u64,
    width: usize,
    is_whole: bool,
    spins: bool,
}

impl Workload {
    /// Waits for the subscribers, since nothing is kept for one that comes late.
    fn sender(&self, service: &Service) -> Result<Sender> {
        while service.dynamic_config().number_of_subscribers() < self.width {
            thread::yield_now();
        }
        Ok(service.publisher_builder().initial_max_slice_len(self.body.len()).create()?)
    }

    fn send(&mut self, sender: &Sender, number: u64) -> Result {
        let mut frame = sender.loan_slice_uninit(self.body.len())?;
        if self.is_whole {
            frame.payload_mut().fill(MaybeUninit::new(number as u8));
            // SAFETY: every byte has just been written.
            unsafe { frame.assume_init() }.send()?;
        } else {
            self.body[..8].copy_from_slice(&number.to_le_bytes());
            frame.write_from_slice(&self.body).send()?;
        }
        Ok(())
    }

    fn receive(&self, receiver: &Receiver, number: u64) -> Result {
        let mut spins = 0..if self.spins { SPINS } else { 0 };
        let frame = loop {
            match receiver.receive()? {
                Some(frame) => break frame,
                None if spins.next().is_some() => hint::spin_loop(),
                None => thread::yield_now(),
            }
        };
        let size = self.body.len();
        match self.is_whole {
            true => assert!(frame[0] == number as u8 && frame[1..] == frame[..size - 1]),
            false => assert!(frame.len() == size && frame[..8] == number.to_le_bytes()),
        }
        Ok(())
    }

    /// A full queue drops messages until its subscriber has attached, which it does at its first
    /// receive. So the rest wait until the subscribers have opened a port on the way `back`.
    fn publish(&mut self, forth: &Service, back: &Service) -> Result {
        let sender = self.sender(forth)?;
        self.send(&sender, 0)?;
        while back.dynamic_config().number_of_publishers() == 0 {
            thread::yield_now();
        }
        (1..self.count).try_for_each(|number| self.send(&sender, number))?;
        hold()
    }

    fn subscribe(&self, forth: &Service, back: &Service) -> Result {
        let receivers = (0..self.width).map(|_| Ok(forth.subscriber_builder().create()?));
        let receivers = receivers.collect::<Result<Vec<_>>>()?;
        let receive = |number| receivers.iter().try_for_each(|it| self.receive(it, number));
        receive(0)?;
        let (_attached, start) = (back.publisher_builder().create()?, Instant::now());
        (1..self.count).try_for_each(receive)?;
        let (seen, width) = (self.count as usize * self.width, self.width);
        println!("{:.0} {seen}", (seen - width) as f64 / start.elapsed().as_secs_f64());
        Ok(())
    }

    fn answer(&mut self, requests: &Service, replies: &Service) -> Result {
        let (receiver, sender) = (requests.subscriber_builder().create()?, self.sender(replies)?);
        for number in 0..self.count {
            self.receive(&receiver, number)?;
            self.send(&sender, number)?;
        }
        hold()
    }

    /// Leaves out the first tenth, as warm-up.
    fn ask(&mut self, requests: &Service, replies: &Service) -> Result {
        let (receiver, sender) = (replies.subscriber_builder().create()?, self.sender(requests)?);
        let mut laps = Vec::with_capacity(self.count as usize);
        for number in 0..self.count {
            let start = Instant::now();
            self.send(&sender, number)?;
            self.receive(&receiver, number)?;
            laps.push(start.elapsed());
        }
        laps.drain(..laps.len() / 10);
        laps.sort_unstable();
        let micros = |percent: usize| laps[laps.len() * percent / 100].as_secs_f64() * 1e6;
        println!("{:.2} {:.2}", micros(50), micros(99));
        Ok(())
    }
}

/// Keeps what was sent until the harness closes stdin.
fn hold() -> Result {
    io::copy(&mut io::stdin(), &mut io::sink())?;
    Ok(())
}

fn main() -> Result {
    let [_, role, endpoint, size, count, width] = &Vec::from_iter(env::args())[..] else {
        return Err("usage: ROLE ENDPOINT SIZE COUNT WIDTH".into());
    };
    let mode = env::var("MODE").unwrap_or_default();
    let words = Vec::from_iter(mode.split(','));
    let queue =
        words.iter().find_map(|word| word.strip_prefix("queue=")).unwrap_or("16").parse()?;
    let mut workload = Workload {
        body: vec![b'x'; size.parse()?],
        count: count.parse()?,
        width: width.parse()?,
        is_whole: words.contains(&"whole"),
        spins: words.contains(&"spin"),
    };
    set_log_level(LogLevel::Error);
    let node = NodeBuilder::new().create::<ipc::Service>()?;
    let open = |name: &str| -> Result<Service> {
        Ok((node.service_builder(&name.try_into()?).publish_subscribe::<[u8]>())
            .enable_safe_overflow(false)
            .subscriber_max_buffer_size(queue)
            .max_subscribers(workload.width)
            .max_publishers(1)
            .open_or_create()?)
    };
    let (forth, back) = (open(endpoint)?, open(&format!("{endpoint}/back"))?);
    // The harness knows by this file that the first process is ready.
    File::create(endpoint.trim_start_matches("ipc://"))?;
    match &role[..] {
        "push" | "pub" => workload.publish(&forth, &back),
        "pull" | "sub" => workload.subscribe(&forth, &back),
        "rep" => workload.answer(&forth, &back),
        "req" => workload.ask(&forth, &back),
        _ => Err(format!("unknown role {role}").into()),
    }
}
