//! Which peers are accepted.

use crate::{Folder, assert_refused};

const P521: &str = "KEY='ec -pkeyopt ec_paramgen_curve:P-521'";

#[test]
fn common_recipes_serve_either_end() {
    for script in [
        "own leaf /CN=feed.test; cp leaf trust",
        "own leaf /CN=feed.test '-addext basicConstraints=CA:FALSE'; cp leaf trust",
        "issue leaf /CN=other ca subjectAltName=DNS:feed.test; cp ca trust",
        "KEY=rsa:2048; issue leaf /O=Us/CN=feed.test ca; cp ca trust",
        "issue leaf /CN=feed.test ca; cp leaf trust",
        "issue leaf /CN=other ca subjectAltName=DNS:feed.test; cp leaf trust",
        "issue middle /CN=Middle ca basicConstraints=CA:TRUE
         issue leaf /CN=feed.test middle; cat middle >>leaf; cp ca trust",
        "openssl req -newkey $KEY -noenc -keyout trust.key -subj /CN=Old |
             openssl x509 -req -signkey trust.key -out trust; issue leaf /CN=feed.test trust",
        "bare leaf /CN=feed.test subjectAltName=DNS:feed.test; cp leaf trust",
        "bare trust /CN=Root keyUsage=keyCertSign; issue leaf /CN=feed.test trust",
        r#"own trust /CN=Root "$SERIAL"; issue leaf /CN=feed.test trust"#,
        &format!("{P521}; issue leaf /CN=feed.test ca; cp ca trust"),
        &format!("{P521}; own trust /CN=Root; issue leaf /CN=feed.test trust"),
        &format!(
            "{P521}; own leaf /CN=feed.test; openssl ec -in leaf.key -out k; mv k leaf.key; cp leaf trust"
        ),
    ] {
        let folder = Folder::with(script);
        assert_eq!(folder.dial("trust", "feed.test"), Ok(()), "{script}");
        assert_eq!(folder.admit("trust"), Ok(()), "{script}");
        assert_refused(folder.dial("trust", "bank.test"), "subjectAltName");
    }
}

#[test]
fn a_common_name_counts_only_as_the_one_name() {
    for (subject, extensions, host, is_accepted) in [
        ("/CN=FEED.test", "", "feed.test", true),
        ("/CN=127.0.0.1", "", "127.0.0.1", true),
        ("/CN=127.0.0.1", "", "127.0.0.2", false),
        ("/CN=*.feed.test", "", "a.feed.test", true),
        ("/CN=*.feed.test", "basicConstraints=CA:FALSE", "a.feed.test", true),
        ("/CN=*.feed.test", "", "a.b.feed.test", false),
        ("/CN=*.feed.test", "", "feed.test", false),
        ("/CN=*.test", "", "feed.test", false),
        ("/CN=feed.test/CN=bank.test", "", "feed.test", false),
        ("/CN=feed.test/CN=bank.test", "", "bank.test", false),
        ("/CN=bank.test", "subjectAltName=DNS:feed.test", "bank.test", false),
    ] {
        let outcome =
            Folder::with(&format!("issue leaf '{subject}' ca {extensions}")).dial("ca", host);
        match is_accepted {
            true => assert_eq!(outcome, Ok(()), "{subject}"),
            false => assert_refused(outcome, "not valid for name"),
        }
    }
}

#[test]
fn a_common_name_cannot_escape_name_constraints() {
    let limit = "nameConstraints=critical,permitted;DNS:partner.test";
    for authorities in [
        format!(
            "own ca /CN=Root '-addext {limit}'; issue middle /CN=M ca basicConstraints=CA:TRUE"
        ),
        format!("issue middle /CN=M ca 'basicConstraints=CA:TRUE\\n{limit}'"),
    ] {
        let dial = |host| {
            let script = format!("{authorities}; issue leaf /CN={host} middle; cat middle >>leaf");
            Folder::with(&script).dial("ca", host)
        };
        assert_eq!(dial("a.partner.test"), Ok(()));
        assert_refused(dial("bank.test"), "NameConstraintViolation");
    }
}

#[test]
fn leniency_admits_nobody_else() {
    for (script, words) in [
        ("own leaf /CN=feed.test; cp ca trust", "trust that very certificate"),
        ("own trust /CN=Other; issue leaf /CN=feed.test ca", "UnknownIssuer"),
        ("own trust /CN=Authority; issue leaf /CN=feed.test ca", "BadSignature"),
        (
            &format!("{P521}; own a /CN=A; own trust /CN=A; issue leaf /CN=feed.test a"),
            "BadSignature",
        ),
        ("issue trust /CN=feed.test ca; issue leaf /CN=feed.test ca", "UnknownIssuer"),
        ("issue leaf /CN=feed.test ca extendedKeyUsage=codeSigning; cp ca trust", "serverAuth"),
        ("issue leaf /CN=feed.test ca extendedKeyUsage=codeSigning; cp leaf trust", "serverAuth"),
        // Neither a pinned peer nor one of version 1 can vouch for another.
        ("issue trust /CN=a.test ca; issue leaf /CN=feed.test trust", "UnknownIssuer"),
        (
            "issue trust /CN=a.test ca basicConstraints=CA:FALSE; issue leaf /CN=feed.test trust",
            "UnknownIssuer",
        ),
        (
            "bare trust /CN=a.test subjectAltName=DNS:a.test; issue leaf /CN=feed.test trust",
            "UnknownIssuer",
        ),
        (
            r#"bare trust /CN=a.test basicConstraints=CA:FALSE "$SERIAL"
               issue leaf /CN=feed.test trust"#,
            "UnknownIssuer",
        ),
        (
            "issue a /CN=a.test ca; issue leaf /CN=feed.test a; cat a >>leaf; cp ca trust",
            "basicConstraints=CA:TRUE",
        ),
    ] {
        let folder = Folder::with(script);
        assert_refused(folder.dial("trust", "feed.test"), words);
        assert_refused(folder.admit("trust"), words);
    }
}

#[test]
fn every_kind_of_certificate_expires() {
    #[derive(Debug)]
    struct NextCentury;
    impl rustls::time_provider::TimeProvider for NextCentury {
        fn current_time(&self) -> Option<rustls::pki_types::UnixTime> {
            let since = std::time::Duration::from_secs(5_000_000_000);
            Some(rustls::pki_types::UnixTime::since_unix_epoch(since))
        }
    }
    for (script, trusted) in [
        ("issue leaf /CN=feed.test ca", "ca"),
        ("issue leaf /CN=feed.test ca", "leaf"),
        ("own leaf /CN=feed.test", "leaf"),
    ] {
        let folder = Folder::with(script);
        let mut client = folder.client(None, trusted).unwrap();
        std::sync::Arc::make_mut(&mut client).time_provider = std::sync::Arc::new(NextCentury);
        let server = folder.server("leaf", None).unwrap();
        assert_refused(crate::shake_hands(client, server, "feed.test"), "certificate expired");
    }
}

#[test]
fn a_server_that_trusts_someone_demands_a_certificate() {
    let folder = Folder::with("");
    let (client, server) = (folder.client(None, "ca"), folder.server("ca", Some("ca")));
    let outcome = crate::shake_hands(client.unwrap(), server.unwrap(), "Authority");
    assert_refused(outcome, "no certificates");
}
