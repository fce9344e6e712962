//! The fields that say how to be let in by a database or a broker.

use anyhow::{Context, Result, ensure};

use super::fields::Fields;

/// mq-bridge's `username`, `password` and `tls` block. It has no `Debug`, since it holds secrets.
pub struct Access {
    pub username: Option<String>,
    pub password: Option<String>,
    pub tls: TlsBlock,
}

#[derive(Default, PartialEq)]
pub struct TlsBlock {
    pub is_required: bool,
    pub accepts_invalid_certs: bool,
    pub ca_file: Option<String>,
    pub cert_file: Option<String>,
    pub key_file: Option<String>,
    pub cert_password: Option<String>,
}

impl Access {
    pub fn new(fields: &mut Fields) -> Result<Self> {
        let (username, password) = (fields.text("username")?, fields.text("password")?);
        fields.refuse_empty("tls")?;
        let tls = Fields::of_section(fields.nested("tls")?).and_then(TlsBlock::new);
        Ok(Self { username, password, tls: tls.context("`tls`")? })
    }
}

impl TlsBlock {
    fn new(mut fields: Fields) -> Result<Self> {
        fields.refuse_empty("required")?;
        let block = Self {
            is_required: fields.flag("required")?.unwrap_or(false),
            accepts_invalid_certs: fields.flag("accept_invalid_certs")?.unwrap_or(false),
            ca_file: fields.security_file("ca_file")?,
            cert_file: fields.security_file("cert_file")?,
            key_file: fields.security_file("key_file")?,
            cert_password: fields.text("cert_password")?,
        };
        fields.finish()?;
        ensure!(
            !(block.accepts_invalid_certs && block.ca_file.is_some()),
            "`accept_invalid_certs` leaves `ca_file` no use: give only one"
        );
        Ok(block)
    }

    /// Settings that would go unused must not pass for protection.
    pub fn check_is_used(&self) -> Result<()> {
        ensure!(self.is_required || *self == Self::default(), "`tls` needs `required: true`");
        Ok(())
    }
}
