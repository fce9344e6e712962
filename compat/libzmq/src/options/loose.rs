//! libzmq's looser defaults, which `ZESTMQ_LOOSE` restores for programs that cannot be changed.

use crate::errno::{Result, invalid};

const VARIABLE: &str = "ZESTMQ_LOOSE";

/// One way in which libzmq admits more than this library does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loose {
    /// Security that is set after a bind leaves that bind open.
    EarlierBinds,
    /// A STREAM or a UDP endpoint ignores the security that it cannot give.
    IgnoredSecurity,
    /// A `wss://` connect checks the server's name only if `ZMQ_WSS_HOSTNAME` gives one.
    AnyHostName,
    /// A WebSocket bind admits the pages of every site, unless `ZESTMQ_ALLOWED_ORIGINS` lists some.
    AnyOrigin,
    /// Over `wss://`, a bind ignores whom it is told to trust, and a connect its own certificate.
    NoClientCertificates,
    /// A CURVE key that was never set is all zeros.
    ZeroCurveKeys,
}

const NAMES: &[(&str, Loose)] = &[
    ("earlier-binds", Loose::EarlierBinds),
    ("ignored-security", Loose::IgnoredSecurity),
    ("any-host-name", Loose::AnyHostName),
    ("any-origin", Loose::AnyOrigin),
    ("no-client-certificates", Loose::NoClientCertificates),
    ("zero-curve-keys", Loose::ZeroCurveKeys),
];

impl Loose {
    /// Whether the variable's list names it. An unknown name is an error, so that a misspelling shows.
    pub fn is_restored(self) -> Result<bool> {
        let list = std::env::var_os(VARIABLE).unwrap_or_default();
        let mut is_named = false;
        for name in list.to_string_lossy().split([',', ' ']).filter(|name| !name.is_empty()) {
            let known = NAMES.iter().find(|(known, _)| *known == name);
            is_named |= known.ok_or_else(unknown_name)?.1 == self;
        }
        Ok(is_named)
    }
}

fn unknown_name() -> std::ffi::c_int {
    let names: Vec<_> = NAMES.iter().map(|(name, _)| *name).collect();
    invalid(format!("{VARIABLE} may list only {}", names.join(", ")))
}
