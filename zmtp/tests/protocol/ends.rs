//! The ends of a connection, stepped by hand. The fuzz targets and benchmarks use this too.

use std::mem;

use zestmq_zmtp::{
    Config, Credentials, Error, Handshake, Header, Item, Limits, Login, Mechanism, Metadata,
    Progress, SecretKey, Session, SocketType,
};

/// Something that reached the application.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// The frames of a whole message.
    Message(Vec<Vec<u8>>),
    /// The body of a command.
    Command(Vec<u8>),
}

/// One end, doing what an engine does between its stream and its application.
#[derive(Debug)]
pub struct End {
    handshake: Option<Handshake>,
    input: Vec<u8>,
    frames: Vec<Vec<u8>>,
    /// The ZAP status to answer with.
    pub verdict: u16,
    /// What the peer presented.
    pub credentials: Option<Credentials>,
    /// Set once the handshake is done.
    pub session: Option<Box<Session>>,
    /// Bytes not yet sent.
    pub out: Vec<u8>,
    /// What has arrived so far.
    pub delivered: Vec<Delivery>,
    /// Why this end stopped reading.
    pub error: Option<Error>,
}

impl End {
    /// An end that has written its greeting.
    pub fn new(config: Config) -> Self {
        let mut out = Vec::new();
        Self {
            handshake: Some(Handshake::new(config, &mut out)),
            input: Vec::new(),
            frames: Vec::new(),
            verdict: 200,
            credentials: None,
            session: None,
            out,
            delivered: Vec::new(),
            error: None,
        }
    }

    /// Takes bytes from the peer.
    pub fn feed(&mut self, bytes: &[u8]) {
        if self.error.is_none() {
            self.input.extend_from_slice(bytes);
            self.error = self.shake_hands().and_then(|()| self.decode()).err();
        }
    }

    /// Encodes a message. The handshake must be done.
    pub fn send(&mut self, frames: &[impl AsRef<[u8]>]) {
        let encoder = &mut self.session.as_mut().expect("the handshake is done").encoder;
        for (index, frame) in frames.iter().enumerate() {
            encoder.frame(frame.as_ref(), index + 1 < frames.len(), &mut self.out);
        }
    }

    /// Removes the bytes not yet sent.
    pub fn take(&mut self) -> Vec<u8> {
        mem::take(&mut self.out)
    }

    fn shake_hands(&mut self) -> Result<(), Error> {
        while let Some(mut handshake) = self.handshake.take() {
            match handshake.advance(&mut self.input, &mut self.out)? {
                Progress::NeedInput => {
                    self.handshake = Some(handshake);
                    break;
                }
                Progress::Authenticate(credentials) => {
                    self.credentials = Some(credentials);
                    if self.verdict == 200 {
                        handshake.admit(&mut self.out);
                        self.handshake = Some(handshake);
                    } else {
                        handshake.refuse(self.verdict, &mut self.out);
                    }
                }
                Progress::Done(session) => self.session = Some(session),
            }
        }
        Ok(())
    }

    fn decode(&mut self) -> Result<(), Error> {
        let Some(session) = &mut self.session else { return Ok(()) };
        let mut rest = &self.input[..];
        loop {
            let (item, used) = session.decoder.decode(rest)?;
            match item {
                Item::Messages { wire, count, payload } => {
                    assert!(self.frames.is_empty() && wire == &rest[..used]);
                    let frames = split_frames(wire);
                    assert_eq!(frames.iter().filter(|(header, _)| !header.more).count(), count);
                    assert_eq!(frames.iter().map(|(_, body)| body.len()).sum::<usize>(), payload);
                    for message in frames.split_inclusive(|(header, _)| !header.more) {
                        let bodies = message.iter().map(|(_, body)| body.to_vec());
                        self.delivered.push(Delivery::Message(bodies.collect()));
                    }
                }
                Item::Frame { body, more } => {
                    self.frames.push(body.into_owned());
                    if !more {
                        self.delivered.push(Delivery::Message(mem::take(&mut self.frames)));
                    }
                }
                Item::Command(body) => self.delivered.push(Delivery::Command(body.into_owned())),
                Item::Incomplete { needed } => {
                    assert!(used == 0 && needed > rest.len());
                    self.input.drain(..self.input.len() - rest.len());
                    return Ok(());
                }
            }
            rest = &rest[used..];
        }
    }
}

/// Splits bytes that are known to be whole frames.
pub fn split_frames(mut wire: &[u8]) -> Vec<(Header, &[u8])> {
    let mut frames = Vec::new();
    while let Some((header, start)) = Header::parse(wire) {
        let body;
        (body, wire) = wire[start..].split_at(header.size as usize);
        frames.push((header, body));
    }
    assert!(wire.is_empty());
    frames
}

/// A DEALER that consults its authenticator, with default limits.
pub fn config(mechanism: Mechanism) -> Config {
    Config {
        socket_type: SocketType::Dealer,
        routing_id: Vec::new(),
        metadata: Metadata::default(),
        mechanism,
        authenticate: true,
        limits: Limits::default(),
    }
}

/// The CURVE client's permanent key.
pub fn client_key() -> SecretKey {
    SecretKey::from(&[1; 32])
}

/// The CURVE server's permanent key.
pub fn server_key() -> SecretKey {
    SecretKey::from(&[2; 32])
}

/// The client's and the server's side of NULL, PLAIN and CURVE, in that order.
pub fn mechanisms() -> [(Mechanism, Mechanism); 3] {
    let login = Login::new("admin", "hunter2").expect("both are short");
    let secret_key = server_key();
    let server_key = secret_key.public_key();
    [
        (Mechanism::Null, Mechanism::Null),
        (Mechanism::PlainClient { login }, Mechanism::PlainServer),
        (
            Mechanism::CurveClient { server_key, secret_key: client_key() },
            Mechanism::CurveServer { secret_key },
        ),
    ]
}

/// Carries bytes both ways until neither end has more to say.
pub fn converse(client: &mut End, server: &mut End) {
    while !client.out.is_empty() || !server.out.is_empty() {
        server.feed(&client.take());
        client.feed(&server.take());
    }
}

/// A client and a server that have shaken hands, the server with these limits.
pub fn connected((client, server): (Mechanism, Mechanism), limits: Limits) -> (End, End) {
    let mut client = End::new(config(client));
    let mut server = End::new(Config { limits, ..config(server) });
    converse(&mut client, &mut server);
    assert!(client.session.is_some() && server.session.is_some());
    (client, server)
}
