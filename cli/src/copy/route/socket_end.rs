//! The fields of a ZeroMQ input or output.

use std::slice;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use zestmq::{Endpoint, SocketType};

use super::fields::Fields;
use super::{Side, note_no_effect};
use crate::copy::framing::Framing;
use crate::socket::Socket;
use crate::tls::Tls;
use crate::tuning::Tuning;

const INPUT_TYPES: [(&str, SocketType); 3] =
    [("pull", SocketType::Pull), ("sub", SocketType::Sub), ("rep", SocketType::Rep)];
const OUTPUT_TYPES: [(&str, SocketType); 3] =
    [("push", SocketType::Push), ("pub", SocketType::Pub), ("req", SocketType::Req)];
const FRAMINGS: [(&str, Framing); 3] =
    [("raw_framed", Framing::RawFramed), ("raw", Framing::Raw), ("json", Framing::Json)];

pub struct SocketEnd {
    pub socket: Socket,
    pub endpoint: Endpoint,
    binds: bool,
    pub framing: Framing,
    /// A SUB's subscription, or the first frame that a PUB sends.
    pub topic: Option<Vec<u8>>,
    pub request_timeout: Duration,
    nodrop: Option<bool>,
    wait_for_subscribers: Option<usize>,
    /// The input keeps its records, so a PUB had better wait than drop them.
    pub waits_for_subscribers: bool,
    pub max_message_size: usize,
}

impl SocketEnd {
    pub(super) fn new(mut fields: Fields, side: Side, linger: Duration) -> Result<Self> {
        let url = fields.text("url")?;
        let socket_type = socket_type(&mut fields, side)?;
        let binds = fields.flag("bind")?.unwrap_or(false);
        let framing = fields.choice("format", &FRAMINGS)?.unwrap_or(Framing::RawFramed);
        let topic = fields.text("topic")?.map(String::into_bytes);
        let request_timeout_ms = fields.number("request_timeout_ms")?;
        let nodrop = fields.flag("nodrop")?;
        let wait_for_subscribers = fields.number("wait_for_subscribers")?;
        let tuning = tuning(&mut fields)?;
        let engine_fields =
            ["backend", "internal_buffer_size"].map(|it| fields.value(it).and(Some(it)));
        fields.finish()?;

        // A stray field of mq-bridge's gets a note, so that its routes load. One of ours is an error.
        note_no_effect(side.name(), &engine_fields, "zestmq has one engine, and its HWM applies");
        let has_topic = matches!(socket_type, SocketType::Pub | SocketType::Sub);
        if topic.is_some() && !has_topic {
            note_no_effect(side.name(), &[Some("topic")], "only pub and sub have one");
        }
        if request_timeout_ms.is_some() && socket_type != SocketType::Req {
            note_no_effect(
                side.name(),
                &[Some("request_timeout_ms")],
                "only req waits for replies",
            );
        }
        for (name, is_stray, owner) in [
            ("nodrop", nodrop.is_some() && socket_type != SocketType::Pub, "pub"),
            (
                "wait_for_subscribers",
                wait_for_subscribers.is_some() && socket_type != SocketType::Pub,
                "pub",
            ),
            ("send_hwm", tuning.send_hwm.is_some() && side == Side::Input, "outputs"),
            ("resend_unconfirmed", tuning.resend_unconfirmed && side == Side::Input, "outputs"),
            ("recv_hwm", tuning.recv_hwm.is_some() && side == Side::Output, "inputs"),
        ] {
            ensure!(!is_stray, "`{name}` is only for {owner}");
        }
        ensure!(request_timeout_ms != Some(0), "`request_timeout_ms` must be above zero");

        let endpoint: Endpoint = url.context("`url` is missing")?.trim().parse()?;
        let (bound, dialled) = slice::from_ref(&endpoint).split_at(binds.into());
        let options = tuning.options(linger, bound, dialled)?;
        let max_message_size = Some(options.get_max_message_size()).filter(|&size| size > 0);
        let socket = Socket::new(socket_type, options);
        // A subscriber would take the metadata frame for the topic, so raw_framed always has one.
        let needs_topic = socket_type == SocketType::Sub || framing == Framing::RawFramed;
        Ok(Self {
            socket,
            endpoint,
            binds,
            framing,
            topic: topic.or(needs_topic.then(Vec::new)).filter(|_| has_topic),
            request_timeout: Duration::from_millis(request_timeout_ms.unwrap_or(30_000)),
            nodrop,
            wait_for_subscribers,
            waits_for_subscribers: false,
            max_message_size: max_message_size.unwrap_or(usize::MAX),
        })
    }

    pub(super) fn be_patient(&mut self) {
        self.waits_for_subscribers = self.socket.is_publisher();
    }

    /// For how many subscribers a PUB waits, and whether they must want its first message.
    pub fn audience(&self) -> (usize, bool) {
        match self.wait_for_subscribers {
            Some(count) => (count, true),
            // Without a topic frame, subscribers may simply not want that payload.
            None => (self.waits_for_subscribers.into(), self.topic.is_some()),
        }
    }

    pub async fn attach(&self, is_verbose: bool) -> Result<()> {
        if self.nodrop.unwrap_or(self.waits_for_subscribers) {
            self.socket.set_nodrop()?;
        }
        let (binds, connects) = slice::from_ref(&self.endpoint).split_at(self.binds.into());
        self.socket.attach(binds, connects, is_verbose).await
    }
}

fn socket_type(fields: &mut Fields, side: Side) -> Result<SocketType> {
    let (fitting, opposite, rule) = match side {
        Side::Input => (INPUT_TYPES, OUTPUT_TYPES, "an input must be pull, sub or rep"),
        Side::Output => (OUTPUT_TYPES, INPUT_TYPES, "an output must be push, pub or req"),
    };
    let chosen = fields.choice("socket_type", &[fitting, opposite].concat())?;
    for ((wrong, wrong_type), (partner, _)) in opposite.into_iter().zip(fitting) {
        ensure!(
            chosen != Some(wrong_type),
            "{rule}, not {wrong}; to talk to a {wrong} socket, use socket_type={partner}"
        );
    }
    Ok(chosen.unwrap_or(fitting[0].1))
}

fn tuning(fields: &mut Fields) -> Result<Tuning> {
    Ok(Tuning {
        send_hwm: fields.number("send_hwm")?,
        recv_hwm: fields.number("recv_hwm")?,
        resend_unconfirmed: fields.flag("resend_unconfirmed")?.unwrap_or(false),
        heartbeat_ms: fields.number("heartbeat_ms")?,
        max_message_size: fields.size("max_message_size")?,
        curve_secret_file: fields.security_file("curve_secret_file")?,
        curve_server_file: fields.security_file("curve_server_file")?,
        curve_allow: fields.security_file("curve_allow")?,
        tls: Tls {
            tls_cert_file: fields.security_file("tls_cert_file")?,
            tls_key_file: fields.security_file("tls_key_file")?,
            tls_ca_file: fields.security_file("tls_ca_file")?,
            tls_name: fields.text("tls_name")?,
        },
        allow_origin: fields
            .text("allow_origin")?
            .iter()
            .flat_map(|it| it.split(','))
            .map(Into::into)
            .collect(),
    })
}
