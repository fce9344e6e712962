//! The roles under `draft`: CLIENT and SERVER, and RADIO and DISH.

use std::time::Instant;

use zestmq::{Client, Dish, Radio, Server};

use crate::meter::{Meter, report_laps};
use crate::workload::Workload;

const GROUP: &str = "prices";

pub async fn play(role: &str, work: &Workload) {
    let mut buffer = vec![0; work.size];
    match role {
        "rep" => {
            let server = Server::new();
            server.bind(&work.endpoint).await.unwrap();
            loop {
                server.send(server.recv().await.unwrap()).await.unwrap();
            }
        }
        "req" => {
            let client = Client::new();
            client.connect(&work.endpoint).unwrap();
            let mut laps = Vec::new();
            for number in 0..work.count {
                let start = Instant::now();
                client.send(work.write(number, &mut buffer)).await.unwrap();
                assert_eq!(work.read(&client.recv().await.unwrap()), number);
                laps.push(start.elapsed());
            }
            report_laps(laps);
        }
        "pub" => {
            let radio = Radio::new();
            radio.set_nodrop(true);
            radio.bind(&work.endpoint).await.unwrap();
            radio.wait_for_subscribers(GROUP, 1).await.unwrap();
            for number in 0..work.count {
                radio.publish(GROUP, work.write(number, &mut buffer)).await.unwrap();
            }
            std::future::pending().await
        }
        _ => {
            let (dish, meter) = (Dish::new(), Meter::new(work.count));
            dish.join(GROUP).unwrap();
            dish.connect(&work.endpoint).unwrap();
            for number in 0.. {
                let message = dish.recv().await.unwrap();
                assert!(&message[0] == GROUP.as_bytes() && work.read(&message) == number);
                meter.record();
            }
        }
    }
}
