//! Pairs of zestmq sockets whose link is cut, and whose receiver may restart. They lose nothing, or count it.

use std::cell::{Cell, RefCell};
use std::time::Duration;

use futures::future::join;
use tokio::time::{sleep, timeout};
use zestmq::{ConfirmError, Pull, Push};
use zestmq_tests::relay::Relay;
use zestmq_tests::{Place, frames};

use crate::ledger::{Channel, Ledger};
use crate::mixed::Soak;
use crate::numbered::numbered;

impl Soak {
    pub async fn cut_pair(&self, sender_binds: bool, restarts: bool) {
        let (place, options) = (Place::tcp(), self.options().linger(Duration::from_secs(10)));
        let (relay, push) = (Relay::to(&place).await, Push::with_options(options.clone()));
        match sender_binds {
            true => drop(push.bind(&place).await.unwrap()),
            false => push.connect(relay.endpoint()).unwrap(),
        }
        let (id, total) = (self.chance.count("nodes started", 1) as u32, self.steady_total());
        // What a session that was cut short had not written comes after its successor has begun.
        let (ledger, read) = (RefCell::new(Ledger::new(!restarts)), Cell::new(0));
        let send = async {
            self.paced(total, async |number| push.send(numbered(id, number)).await.unwrap()).await;
            push.confirmed().await
        };
        let read_on = async |pull: &Pull| loop {
            let message = frames(pull.recv().await.unwrap().frames());
            let skipped = ledger.borrow_mut().record(Channel { reader: id, peer: None }, &message);
            assert_eq!(skipped, 0, "a cut has lost messages");
            read.update(|count| count + 1);
        };
        let receive = async {
            loop {
                let pull = Pull::with_options(options.clone());
                match sender_binds {
                    true => pull.connect(relay.endpoint()).unwrap(),
                    false => drop(pull.bind(&place).await.unwrap()),
                }
                let _ =
                    timeout(if restarts { self.lifetime() } else { Duration::MAX }, read_on(&pull))
                        .await;
                _ = pull.close().await;
                self.chance.count("receivers of sessions restarted", 1);
            }
        };
        let cut = async {
            loop {
                sleep(self.lifetime() / 4 + Duration::from_millis(200)).await;
                relay.cut();
                self.chance.count("sessions cut", 1);
            }
        };
        let counted = tokio::select! {
            outcome = send => match outcome {
                Err(ConfirmError::Lost { dropped: 0, unconfirmed, .. }) if restarts => unconfirmed,
                outcome => outcome.map(|()| 0).unwrap(),
            },
            _ = join(receive, cut) => unreachable!(),
        };
        let lost = u64::from(total - read.get());
        assert!(lost <= counted, "{lost} are lost, and {counted} counted");
        self.chance.count("messages checked in sessions", read.get().into());
        self.chance.count("messages lost to a restart during a cut", lost);
        self.chance.count("messages counted as unconfirmed for that", counted);
    }
}
