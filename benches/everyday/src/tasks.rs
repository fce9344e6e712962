//! The roles of a program on tokio. Each socket has a spawned task.

use std::future::pending;

use tokio::spawn;
use zestmq::kind::Receives;
use zestmq::{Dealer, Message, Proxy, Pull, Push, Router, Socket, Sub, XPub};

use crate::calls;
use crate::meter::Meter;
use crate::workload::{ENVELOPE, Workload, flag, number, options};

pub async fn play(role: String, work: &'static Workload) {
    match &role[..] {
        role if flag("draft") => crate::draft::play(role, work).await,
        "push" => push(work).await,
        "pull" if flag("deal") => pull_shares(work),
        "pull" => pull(work).await,
        "pub" if flag("rpc") => calls::stream(work).await,
        "sub" if flag("rpc") => calls::follow(work).await,
        "pub" => publish(work).await,
        "sub" => subscribe(work),
        "router" | "rep" if flag("rpc") => calls::serve(work).await,
        "dealer" if flag("rpc") => calls::call(work),
        "rep" => calls::reply(work).await,
        "req" => calls::time_round_trips(work).await,
        "router" => echo(work).await,
        "dealer" => ask(work),
        "proxy" => forward(work).await,
        _ => panic!("there is no role {role}"),
    }
    pending().await
}

/// Keeps a socket open until the process ends.
fn keep<T>(socket: T) -> &'static T {
    Box::leak(Box::new(socket))
}

async fn push(work: &'static Workload) {
    let socket = keep(Push::with_options(options(false)));
    if flag("deal") {
        socket.bind(&work.endpoint).await.unwrap();
        socket.wait_for_peers(work.width as usize).await.unwrap();
        return send_each(socket, work, 0..work.count * work.width).await;
    }
    socket.connect(&work.endpoint).unwrap();
    socket.wait_for_peers(1).await.unwrap();
    if flag("main") {
        return send_each(socket, work, 0..work.count).await;
    }
    for task in 0..work.width {
        let numbers = (0..work.count).map(move |index| index * work.width + task);
        match number("batch") {
            Some(size) => spawn(send_batches(socket, work, numbers, size as usize)),
            None => spawn(send_each(socket, work, numbers)),
        };
    }
}

async fn send_each(socket: &Push, work: &Workload, numbers: impl Iterator<Item = u64>) {
    let (mut buffer, borrows) = (vec![0; work.size], flag("loan"));
    for number in numbers {
        if borrows {
            let mut loan = socket.loan_unzeroed(work.size);
            work.write(number, &mut loan);
            socket.send(loan).await.unwrap();
        } else if work.has_envelope {
            socket.send([ENVELOPE[0], ENVELOPE[1], work.write(number, &mut buffer)]).await.unwrap();
        } else {
            socket.send(work.write(number, &mut buffer)).await.unwrap();
        }
    }
}

async fn send_batches(
    socket: &Push,
    work: &Workload,
    mut numbers: impl Iterator<Item = u64>,
    size: usize,
) {
    let mut buffer = vec![0; size * work.size];
    loop {
        let numbered = buffer.chunks_mut(work.size).zip(&mut numbers);
        let mut batch = Vec::from_iter(numbered.map(|(body, number)| work.write(number, body)));
        if batch.is_empty() {
            return;
        }
        socket.send_many(&mut batch).await.unwrap();
    }
}

async fn recv_each(socket: &Socket<impl Receives>, mut take: impl FnMut(&Message)) {
    let Some(size) = number("batch") else {
        loop {
            take(&socket.recv().await.unwrap());
        }
    };
    let mut batch = Vec::new();
    loop {
        socket.recv_many(&mut batch, size as usize).await.unwrap();
        batch.drain(..).for_each(|message| take(&message));
    }
}

async fn pull(work: &Workload) {
    let (socket, meter) = (Pull::with_options(options(true)), Meter::new(work.count * work.width));
    socket.bind(&work.endpoint).await.unwrap();
    assert!(work.width.is_power_of_two());
    let mut next = Vec::from_iter(0..work.width);
    recv_each(&socket, |message| {
        let number = work.read(message);
        let next = &mut next[(number & (work.width - 1)) as usize];
        assert_eq!(number, *next);
        *next += work.width;
        meter.record();
    })
    .await;
}

fn pull_shares(work: &'static Workload) {
    let meter = Meter::new(work.count * work.width);
    for _ in 0..work.width {
        let (socket, mut least) = (keep(Pull::new()), 0);
        socket.connect(&work.endpoint).unwrap();
        spawn(recv_each(socket, move |message| {
            let number = work.read(message);
            assert!(number >= least);
            least = number + 1;
            meter.record();
        }));
    }
}

async fn publish(work: &Workload) {
    let (socket, mut buffer) = (keep(XPub::new()), vec![0; work.size]);
    socket.set_nodrop(!flag("lossy"));
    socket.set_verbosity(zestmq::Verbosity::Verbose);
    socket.bind(&work.endpoint).await.unwrap();
    for _ in 0..work.width + u64::from(flag("stalled")) {
        socket.recv().await.unwrap();
    }
    if !work.topics.is_empty() {
        for (number, topic) in (0..work.count * work.width).zip(work.topics.iter().cycle()) {
            socket.publish(topic, work.write(number, &mut buffer)).await.unwrap();
        }
        return;
    }
    // With losses, the rate is the sender's.
    let meter = flag("lossy").then(|| Meter::new(work.count));
    for number in 0..work.count {
        socket.send(work.write(number, &mut buffer)).await.unwrap();
        meter.inspect(|meter| meter.record());
    }
}

fn subscribe(work: &'static Workload) {
    let (meter, is_lossy) = (Meter::new(work.count * work.width), flag("lossy"));
    let open = |prefix: &str| {
        let socket = keep(Sub::new());
        socket.subscribe(prefix).unwrap();
        socket.connect(&work.endpoint).unwrap();
        socket
    };
    if flag("stalled") {
        open("");
    }
    for index in 0..work.width {
        let (prefix, mut next, step) = match work.topics.is_empty() {
            true => (String::new(), 0, 1),
            false => (format!("{index}."), index, work.width),
        };
        spawn(recv_each(open(&prefix), move |message| {
            let number = work.read(message);
            assert!(number == next || (is_lossy && number > next));
            next = number + step;
            if !is_lossy {
                meter.record();
            }
        }));
    }
}

async fn echo(work: &Workload) {
    let socket = Router::new();
    socket.bind(&work.endpoint).await.unwrap();
    loop {
        socket.send(socket.recv().await.unwrap()).await.unwrap();
    }
}

fn ask(work: &'static Workload) {
    let clients = number("clients").unwrap_or(1);
    let meter = Meter::new(work.count * clients);
    for _ in 0..clients {
        let (socket, mut buffer) = (keep(Dealer::new()), vec![0; work.size]);
        socket.connect(&work.endpoint).unwrap();
        spawn(async move {
            for step in 0..work.count + work.width {
                if step >= work.width {
                    assert_eq!(work.read(&socket.recv().await.unwrap()), step - work.width);
                    meter.record();
                }
                if step < work.count {
                    socket.send(work.write(step, &mut buffer)).await.unwrap();
                }
            }
        });
    }
}

async fn forward(work: &Workload) {
    let (front, back) = work.endpoint.split_once(',').expect("a proxy has two endpoints");
    let (frontend, backend) = (Pull::new(), Push::new());
    backend.connect(back).unwrap();
    frontend.bind(front).await.unwrap();
    Proxy::new(&frontend, &backend).run().await;
}
