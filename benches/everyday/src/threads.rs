//! The roles of a program with plain threads.

use std::thread;
use std::time::Instant;

use zestmq::blocking::{Pull, Push, Rep, Req};

use crate::meter::{Meter, report_laps};
use crate::workload::Workload;

pub fn play(role: &str, work: &Workload) {
    let mut buffer = vec![0; work.size];
    match role {
        "push" => {
            let socket = Push::new();
            socket.connect(&work.endpoint).unwrap();
            for number in 0..work.count {
                socket.send(work.write(number, &mut buffer)).unwrap();
            }
            loop {
                thread::park();
            }
        }
        "pull" => {
            let (socket, meter) = (Pull::new(), Meter::new(work.count));
            socket.bind(&work.endpoint).unwrap();
            for number in 0.. {
                assert_eq!(work.read(&socket.recv().unwrap()), number);
                meter.record();
            }
        }
        "req" => {
            let socket = Req::new();
            socket.connect(&work.endpoint).unwrap();
            let lap = |number| {
                work.pause.inspect(|&pause| thread::sleep(pause));
                let start = Instant::now();
                socket.send(work.write(number, &mut buffer)).unwrap();
                assert_eq!(work.read(&socket.recv().unwrap()), number);
                start.elapsed()
            };
            report_laps((0..work.count).map(lap).collect());
        }
        "rep" => {
            let socket = Rep::new();
            socket.bind(&work.endpoint).unwrap();
            loop {
                socket.send(socket.recv().unwrap()).unwrap();
            }
        }
        _ => panic!("there is no blocking role {role}"),
    }
}
