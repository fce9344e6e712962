//! An end of a route as a URL.
//!
//! Errors quote no more of a URL than a field's name, since it may hold a password.

use std::borrow::Cow;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;

use super::fields::Fields;

/// The kind of end, and the fields that a route file would have under it.
pub fn parse(url: &str) -> Result<(String, Fields)> {
    let (address, query) = url.split_once('?').unwrap_or((url, ""));
    let (scheme, rest) = match address.split_once("://") {
        Some((scheme, rest)) => (scheme.to_ascii_lowercase(), rest),
        None if address == "-" => ("file".into(), address),
        None => bail!("expected zeromq://ENDPOINT, file://PATH, kafka://…, postgres://… or -"),
    };
    let mut fields = Fields::default();
    match scheme.as_str() {
        "zeromq" | "zmq" if rest.contains("://") => fields.insert("url", rest)?,
        "zeromq" | "zmq" => fields.insert("url", format!("tcp://{rest}"))?,
        "file" => fields.insert("path", file_path(&decode(rest).context("the path")?))?,
        "kafka" => fields.insert("url", rest)?,
        // A route file's `url` may have a query too, so it is split later.
        "postgres" | "postgresql" => return fields.insert("url", url).map(|()| (scheme, fields)),
        "tcp" | "tls" | "ws" | "wss" | "ipc" | "shm" => {
            bail!("put zeromq:// in front, as in zeromq://{scheme}://...")
        }
        _ => return Ok((scheme, fields)),
    }
    add_query(query, &mut fields)?;
    Ok((scheme, fields))
}

/// Adds the query of a `postgres://` URL to `fields`, and returns what comes before it.
pub fn split_postgres(url: &str, fields: &mut Fields) -> Result<String> {
    let is_ours = |it: &str| ["postgres", "postgresql"].contains(&&*it.to_ascii_lowercase());
    let (_, rest) = (url.split_once("://").filter(|(scheme, _)| is_ours(scheme)))
        .context("`url` must start with postgres://")?;
    let (address, query) = rest.split_once('?').unwrap_or((rest, ""));
    // Otherwise a part of the password could be taken for a host or a field, and be shown as one.
    ensure!(
        address.matches('@').count() <= 1 && !query.contains('@'),
        "only the @ before the host may be bare: in a password or a field, write @ as %40 and ? as %3F"
    );
    add_query(query, fields)?;
    Ok(format!("postgres://{address}"))
}

fn add_query(query: &str, fields: &mut Fields) -> Result<()> {
    let mut follows_secret = false;
    for parameter in query.split('&').filter(|parameter| !parameter.is_empty()) {
        let Some((name, value)) = parameter.split_once('=') else {
            ensure!(!follows_secret, "a field has no value; in a password, write & as %26");
            bail!("`{parameter}` needs a value, as in {parameter}=...");
        };
        let name = decode(name).context("a field's name")?;
        fields.insert(&name, decode(value).with_context(|| format!("`{name}`"))?)?;
        follows_secret |= parameter.to_ascii_lowercase().contains("password");
    }
    Ok(())
}

/// Windows spells a path on a drive `file:///C:/data`.
fn file_path(text: &str) -> &str {
    let has_drive =
        matches!(text.as_bytes(), [b'/', letter, b':', ..] if letter.is_ascii_alphabetic());
    if cfg!(windows) && has_drive { &text[1..] } else { text }
}

fn decode(text: &str) -> Result<Cow<'_, str>> {
    percent_decode_str(text).decode_utf8().ok().context("its % escapes do not spell UTF-8")
}
