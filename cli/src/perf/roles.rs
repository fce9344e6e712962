//! What each role does: default options, and one ordinary send or receive for each message.

use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Result, bail, ensure};
use futures::future::try_join_all;
use zestmq::kind::{Dealer, Kind, Pub, Pull, Push, Receives, Rep, Req, Router, Sends, Sub};
use zestmq::security::{AllowAny, SecretKey, Security};
use zestmq::{Bytes, Message, Options, Peer, SocketType};

use super::flavour::Flavour;
use super::meter::{Measured, Span};
use super::{Args, Role, Runtime};

/// Both ends must agree on a key without talking, and there is nothing to protect.
const KNOWN_SERVER_SECRET: [u8; 32] = [7; 32];
const BUSY_POLL: Duration = Duration::from_millis(10);

pub async fn play<F: Flavour>(args: Arc<Args>) -> Result<Option<Measured>> {
    let measured = match args.role {
        Role::Push if args.rate.is_some() => return push_paced::<F>(&args).await.map(|()| None),
        Role::Push => return side_by_side::<F, _, _>(&args, push::<F>).await.map(|_| None),
        Role::Pub => return publish::<F>(&args).await.map(|()| None),
        Role::Rep => return echo::<F, Rep>(&args).await.map(|()| None),
        Role::Router => return echo::<F, Router>(&args).await.map(|()| None),
        Role::Pull if args.rate.is_some() => Some(pull_paced::<F>(&args).await?),
        Role::Pull => {
            let socket = listen::<F, Pull>(&args).await?;
            Some(Measured::Throughput(
                drain::<F, _>(&socket, &args, args.count * args.width).await?,
            ))
        }
        Role::Sub => {
            let spans = side_by_side::<F, _, _>(&args, subscribe::<F>).await?;
            spans.into_iter().reduce(Span::merge).map(Measured::Throughput)
        }
        Role::Req => Some(ask::<F>(&args).await?),
        Role::Dealer => Some(ask_ahead::<F>(&args).await?),
    };
    Ok(measured)
}

/// Runs `job` for each of NSUBS sockets. A lone one stays with the caller, as `--runtime` says.
async fn side_by_side<F: Flavour, T: Send + 'static, J>(
    args: &Arc<Args>,
    job: fn(Arc<Args>, u64) -> J,
) -> Result<Vec<T>>
where
    J: Future<Output = Result<T>> + Send + 'static,
{
    if args.width == 1 {
        return Ok(vec![job(Arc::clone(args), 0).await?]);
    }
    let started: Vec<_> = (0..args.width).map(|i| F::spawn(job(Arc::clone(args), i))).collect();
    try_join_all(started).await
}

fn options(args: &Args, curve: impl FnOnce(SecretKey) -> Security) -> Options {
    let options = match args.runtime {
        Runtime::Spin => Options::default().busy_poll(BUSY_POLL),
        _ => Options::default(),
    };
    if args.curve {
        options.security(curve(SecretKey::from(&KNOWN_SERVER_SECRET)))
    } else {
        options
    }
}

async fn listen<F: Flavour, K: Kind>(args: &Args) -> Result<F::Socket<K>> {
    let socket = F::open(options(args, |secret| Security::curve_server(secret, AllowAny)));
    let endpoint = F::bind(&socket, &args.endpoint).await?.to_string();
    if !args.bare || endpoint != args.endpoint {
        eprintln!("listening on {endpoint}");
    }
    Ok(socket)
}

fn dial<F: Flavour, K: Kind>(args: &Args) -> Result<F::Socket<K>> {
    let client =
        |server: SecretKey| Security::curve_client(server.public_key(), SecretKey::generate());
    let socket = F::open(options(args, client));
    F::common(&socket).connect(&args.endpoint)?;
    Ok(socket)
}

async fn finish<F: Flavour, K: Sends>(socket: &F::Socket<K>) -> Result<()> {
    let common = F::common(socket);
    if K::TYPE != SocketType::Pub && common.peers().iter().any(Peer::has_session) {
        common.confirmed().await?;
    }
    let report = F::close(socket).await;
    let dropped = report.stats().dropped().messages();
    ensure!(dropped == 0, "{dropped} messages were not sent: is the other end running?");
    Ok(())
}

fn payload(args: &Args) -> Bytes {
    vec![b'x'; args.size as usize].into()
}

fn topic(number: u64) -> [u8; TOPIC_LEN] {
    let mut topic = [0; TOPIC_LEN];
    topic.copy_from_slice(format!("{number:0TOPIC_LEN$}").as_bytes());
    topic
}

const TOPIC_LEN: usize = 8;

fn expected_size(args: &Args) -> usize {
    args.size as usize + args.topics.map_or(0, |_| TOPIC_LEN)
}

#[inline]
fn check(message: &Message, expected: usize) -> Result<()> {
    #[cold]
    fn mismatch(size: usize, expected: usize) -> Result<()> {
        bail!("received {size} bytes instead of {expected}")
    }
    if message.byte_len() == expected { Ok(()) } else { mismatch(message.byte_len(), expected) }
}

async fn drain<F: Flavour, K: Receives>(
    socket: &F::Socket<K>,
    args: &Args,
    messages: u64,
) -> Result<Span> {
    let size = expected_size(args);
    check(&F::recv(socket).await?, size)?;
    let first = Instant::now();
    for _ in 1..messages {
        check(&F::recv(socket).await?, size)?;
    }
    Ok(Span { first, last: Instant::now(), messages })
}

async fn push<F: Flavour>(args: Arc<Args>, _: u64) -> Result<()> {
    let (socket, payload) = (dial::<F, Push>(&args)?, payload(&args));
    for _ in 0..args.count {
        F::send(&socket, &payload).await?;
    }
    finish::<F, _>(&socket).await
}

async fn publish<F: Flavour>(args: &Args) -> Result<()> {
    let (socket, payload) = (listen::<F, Pub>(args).await?, payload(args));
    F::common(&socket).set_nodrop(true);
    if let Some(topics) = args.topics {
        let topics: Vec<_> = (0..topics).map(topic).collect();
        for topic in &topics {
            F::wait_for_subscribers(&socket, topic, 1).await?;
        }
        for topic in topics.iter().cycle().take((args.count * args.width) as usize) {
            F::send(&socket, (topic, &payload)).await?;
        }
    } else {
        F::wait_for_subscribers(&socket, &payload, args.width as usize).await?;
        for _ in 0..args.count {
            F::send(&socket, &payload).await?;
        }
    }
    finish::<F, _>(&socket).await
}

async fn subscribe<F: Flavour>(args: Arc<Args>, index: u64) -> Result<Span> {
    let socket = dial::<F, Sub>(&args)?;
    match args.topics {
        Some(topics) => (index..topics)
            .step_by(args.width as usize)
            .try_for_each(|number| F::common(&socket).subscribe(topic(number)))?,
        None => F::common(&socket).subscribe("")?,
    }
    drain::<F, _>(&socket, &args, args.count).await
}

async fn echo<F: Flavour, K: Sends + Receives>(args: &Args) -> Result<()> {
    let socket = listen::<F, K>(args).await?;
    for _ in 0..args.count {
        let request = F::recv(&socket).await?;
        F::send(&socket, request).await?;
    }
    finish::<F, _>(&socket).await
}

async fn ask<F: Flavour>(args: &Args) -> Result<Measured> {
    let (socket, payload) = (dial::<F, Req>(args)?, payload(args));
    let (mut laps, mut start) = (Vec::new(), Instant::now());
    for _ in 0..args.count {
        F::send(&socket, &payload).await?;
        check(&F::recv(&socket).await?, payload.len())?;
        let end = Instant::now();
        laps.push(end - start);
        start = end;
    }
    Ok(Measured::latencies(laps))
}

async fn ask_ahead<F: Flavour>(args: &Args) -> Result<Measured> {
    let (socket, payload) = (dial::<F, Dealer>(args)?, payload(args));
    for _ in 0..args.width.min(args.count) {
        F::send(&socket, &payload).await?;
    }
    let mut first = None;
    for answered in 0..args.count {
        check(&F::recv(&socket).await?, payload.len())?;
        first.get_or_insert_with(Instant::now);
        if answered + args.width < args.count {
            F::send(&socket, &payload).await?;
        }
    }
    let last = Instant::now();
    Ok(Measured::Throughput(Span { first: first.unwrap_or(last), last, messages: args.count }))
}

/// Unlike `Instant`, this clock means the same to both processes.
fn timestamp() -> Result<u64> {
    Ok(SystemTime::UNIX_EPOCH.elapsed()?.as_nanos().try_into()?)
}

async fn push_paced<F: Flavour>(args: &Args) -> Result<()> {
    let (socket, mut payload) = (dial::<F, Push>(args)?, payload(args).to_vec());
    // One message that is not measured, to wait for the connection.
    F::send(&socket, &payload).await?;
    F::common(&socket).flush().await?;
    let (start, period) = (Instant::now(), 1.0 / f64::from(args.rate.unwrap_or(1)));
    for sent in 0..args.count {
        // Timers are too coarse for this, and yielding lets the runtime write meanwhile.
        while start.elapsed().as_secs_f64() < sent as f64 * period {
            tokio::task::yield_now().await;
        }
        payload[..8].copy_from_slice(&timestamp()?.to_le_bytes());
        F::send(&socket, &payload).await?;
    }
    finish::<F, _>(&socket).await
}

async fn pull_paced<F: Flavour>(args: &Args) -> Result<Measured> {
    let (socket, mut delays) = (listen::<F, Pull>(args).await?, Vec::new());
    F::recv(&socket).await?;
    for _ in 0..args.count {
        let message = F::recv(&socket).await?;
        check(&message, expected_size(args))?;
        let sent = u64::from_le_bytes(message[0].first_chunk().copied().unwrap_or_default());
        delays.push(Duration::from_nanos(timestamp()?.saturating_sub(sent)));
    }
    Ok(Measured::latencies(delays))
}
