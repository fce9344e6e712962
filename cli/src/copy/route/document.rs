//! Finding the route in a YAML or JSON file.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use serde_yaml_ng::Value;

use super::fields::{Fields, suggestion};
use super::note_no_effect;
use crate::encoding::{Transcoder, without_mark};

const LARGEST_FILE: u64 = 1 << 20;

/// The fields of the route with this name, or of the only one.
///
/// As in mq-bridge, a file holds one route, or routes by name, perhaps under `routes:` or `config:`.
pub fn read_route(path: &Path, name: Option<&str>) -> Result<Fields> {
    let mut fields = Fields::of_section(parse(path)?)?;
    for wrapper in ["config", "routes"] {
        if let Some(inner) = fields.remove(wrapper) {
            // Publishers are for programs that embed mq-bridge; no route runs them.
            fields.remove("publishers");
            let is_route = |value: &Value| value.get("input").or(value.get("output")).is_some();
            let mut settings = Vec::new();
            for (name, value) in fields.entries() {
                let is_end =
                    ["input", "output", "routes"].iter().any(|end| name.eq_ignore_ascii_case(end));
                ensure!(
                    !is_end && !is_route(value),
                    "`{name}` cannot stand beside `{wrapper}`: indent it"
                );
                settings.push(Some(name));
            }
            note_no_effect("file", &settings, "only its routes are read");
            fields = Fields::of_section(inner).context(wrapper)?;
        }
    }
    if fields.has("input") || fields.has("output") {
        ensure!(name.is_none(), "its route has no name, so leave out --route");
        return Ok(fields);
    }
    let names: Vec<&str> = fields.names().collect();
    let name = match (name, &names[..]) {
        (_, []) => bail!("expected `input:` and `output:` sections"),
        (Some(name), _) if fields.has(name) => name.to_owned(),
        (Some(name), _) => bail!("no route is named `{name}`; {}", suggestion(name, &names)),
        (None, [only]) => only.to_string(),
        (None, _) => bail!(
            "expected `input:` and `output:` sections, or --route with one of {}",
            names.join(", ")
        ),
    };
    Fields::of_section(fields.remove(&name).unwrap_or_default()).context(name)
}

fn parse(path: &Path) -> Result<Value> {
    let mut bytes = Vec::new();
    File::open(path)?.take(LARGEST_FILE + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= LARGEST_FILE, "a route file may hold at most 1 MiB");
    Transcoder::default().convert(&mut bytes, 0, true)?;
    let text = str::from_utf8(without_mark(&bytes)).ok().filter(|text| !text.contains('\0'));
    let text = text.context("it is not UTF-8 text: save it as UTF-8")?;
    // YAML takes nearly all of JSON, but not its escapes for characters beyond 16 bits.
    let mut document: Value =
        match serde_json::from_str(text).map_err(|json| (json, serde_yaml_ng::from_str(text))) {
            Ok(document) | Err((_, Ok(document))) => document,
            Err((json, Err(yaml))) if text.trim_start().starts_with('{') => {
                bail!("not valid JSON: {json}; nor YAML: {yaml}")
            }
            Err((_, Err(yaml))) if text.contains(['\t', '\u{a0}']) => bail!(
                "not valid YAML, which takes no tab or no-break space in place of a space: {yaml}"
            ),
            Err((_, Err(yaml))) => bail!("not valid YAML: {yaml}"),
        };
    document.apply_merge()?;
    Ok(document)
}
