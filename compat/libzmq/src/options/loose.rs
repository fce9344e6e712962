//! libzmq's looser defaults, which `ZESTMQ_LOOSE` restores for programs that cannot be changed.

use crate::errno::Result;

const VARIABLE: &str = "ZESTMQ_LOOSE";

/// One way in which libzmq admits more than this library does.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Loose {
    /// Security that is set after a bind leaves that bind open.
    EarlierBinds,
    /// A STREAM or a UDP endpoint ignores the security that it cannot give.
    IgnoredSecurity,
}

const NAMES: &[(&str, Loose)] =
    &[("earlier-binds", Loose::EarlierBinds), ("ignored-security", Loose::IgnoredSecurity)];

impl Loose {
    /// Whether the variable's list names it. An unknown name is an error, so that a misspelling shows.
    pub fn is_restored(self) -> Result<bool> {
        let list = std::env::var_os(VARIABLE).unwrap_or_default();
        let mut is_named = false;
        for name in list.to_string_lossy().split([',', ' ']).filter(|name| !name.is_empty()) {
            let known = NAMES.iter().find(|(known, _)| *known == name);
            is_named |= known.ok_or(libc::EINVAL)?.1 == self;
        }
        Ok(is_named)
    }
}
