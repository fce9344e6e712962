//! Security options that are set after a bind, which libzmq would leave open.
//!
//! Options come one at a time, so the earlier binds follow them until the next bind or connect.

use std::ffi::c_int;

use zestmq::Endpoint;
use zestmq::raw::Quirks;
use zestmq::security::{Applicant, Refusal, Security};

use super::Socket;
use crate::constants::*;
use crate::errno::{Result, take_reason};
use crate::options::Loose;

/// What has been set since the last bind or connect.
#[derive(Clone, Copy, Default)]
pub struct LateGuards {
    has_any: bool,
    has_trust: bool,
}

/// Whether the option has a say in who may connect.
pub fn is_guard(option: c_int) -> bool {
    matches!(
        option,
        ZMQ_ZAP_DOMAIN
            | ZMQ_PLAIN_SERVER
            | ZMQ_PLAIN_USERNAME
            | ZMQ_PLAIN_PASSWORD
            | ZMQ_CURVE_SERVER
            | ZMQ_CURVE_PUBLICKEY
            | ZMQ_CURVE_SECRETKEY
            | ZMQ_CURVE_SERVERKEY
            | ZMQ_TCP_ACCEPT_FILTER
            | ZMQ_IPC_FILTER_PID
            | ZMQ_IPC_FILTER_UID
            | ZMQ_IPC_FILTER_GID
            | ZMQ_WSS_TRUST_PEM
            | ZMQ_WSS_TRUST_SYSTEM
            | ZESTMQ_ALLOWED_ORIGINS
    )
}

impl Socket {
    pub(super) fn guard_earlier_binds(&mut self, option: c_int) -> Result<()> {
        if self.uses_network && !Loose::EarlierBinds.is_restored()? {
            self.late_guards.has_any = true;
            self.late_guards.has_trust |=
                matches!(option, ZMQ_WSS_TRUST_PEM | ZMQ_WSS_TRUST_SYSTEM);
            self.engine
                .guard_binds(|endpoint| self.guards_for(endpoint, self.late_guards.has_trust));
        }
        Ok(())
    }

    /// Ends the time in which earlier binds follow the options. Before a connect, a client's
    /// credentials and its trust were meant for that, so the binds give them back.
    pub(super) fn commit_earlier_binds(&mut self, is_bind: bool) {
        if !std::mem::take(&mut self.late_guards).has_any {
            return;
        } else if !is_bind {
            self.engine.guard_binds(|endpoint| {
                let guards = self.guards_for(endpoint, false);
                let security = guards.get_security();
                let is_client = security.mechanism_name() != "NULL" && !security.is_server();
                if is_client { guards.security(Security::default()) } else { guards }
            });
        }
        self.engine.commit_binds();
    }

    /// While the options are incomplete or wrong, nobody is admitted.
    #[cfg_attr(not(feature = "transports"), allow(unused_variables))]
    fn guards_for(&self, endpoint: &Endpoint, with_tls: bool) -> zestmq::Options {
        let plain = zestmq::Options::default;
        let network = self.options.with_network(plain(), &mut Quirks::default(), endpoint, true);
        #[cfg(feature = "transports")]
        let network = network.map(|it| if with_tls { it } else { it.tls_server(None) });
        network
            .and_then(|it| {
                self.options.with_access_rules(it, endpoint, &self.membership, &self.monitor)
            })
            .unwrap_or_else(|_| {
                // The reason is not that of any failure which the program will see.
                take_reason();
                plain().security(Security::null(async |_: Applicant| Err(Refusal::Temporary)))
            })
    }
}
