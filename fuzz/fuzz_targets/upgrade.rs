//! An honest HTTP upgrade with any bytes put in, to either end.
#![no_main]

use libfuzzer_sys::fuzz_target;
use zestmq_fuzz::{config, mechanisms};
use zestmq_zmtp::zws::{Acceptor, Dialler, Terms};

fuzz_target!(|input: &[u8]| {
    let &[setup, at, cut, ref bytes @ ..] = input else { return };
    let edited = |honest: &[u8]| {
        let (start, rest) = honest.split_at(honest.len().min(at.into()));
        [start, bytes, rest.get(cut.into()..).unwrap_or_default()].concat()
    };
    let config = config(mechanisms()[usize::from(setup % 3)].1.clone());
    let origins = ["http://localhost:*".to_owned()];
    let acceptor = Acceptor::new("/feed", &origins, &config);
    let (mut request, mut response) = (Vec::new(), Vec::new());
    let dialler = Dialler::start("ws://localhost:1/feed", &config, &mut request).unwrap();
    acceptor.advance(&mut request.clone(), &mut response).unwrap().unwrap();

    let outcomes = [
        acceptor.advance(&mut edited(&request), &mut Vec::new()),
        dialler.advance(&mut edited(&response)),
    ];
    for outcome in outcomes {
        match outcome {
            Ok(Some(Terms::Bare)) => assert_eq!(config.mechanism.name(), "NULL"),
            Ok(_) => {}
            Err(error) => assert!(!error.to_string().contains(char::is_control), "unsafe to log"),
        }
    }
});
