//! Named settings, whether they came from a URL's query or from a route file.

use std::env;
use std::fmt::Display;
use std::str::FromStr;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde_yaml_ng::Value;

use crate::tuning::parse_size;

/// How alike two names must be for one to be offered in place of the other.
const NEAR_ENOUGH: f64 = 0.6;

/// Each field is taken as it is understood, and [`finish`](Self::finish) refuses the rest.
#[derive(Default)]
pub struct Fields {
    given: Vec<(String, Value)>,
    known: Vec<&'static str>,
}

impl Fields {
    pub fn of_section(section: Value) -> Result<Self> {
        let mut fields = Self::default();
        match section {
            Value::Null => {}
            Value::Mapping(mapping) => {
                for (name, value) in mapping {
                    fields.insert(&scalar(name).context("a field's name")?, value)?;
                }
            }
            _ => bail!("expected `name: value` pairs"),
        }
        Ok(fields)
    }

    pub fn insert(&mut self, name: &str, value: impl Into<Value>) -> Result<()> {
        ensure!(!self.has(name), "`{name}` is given twice");
        self.given.push((name.to_owned(), value.into()));
        Ok(())
    }

    pub fn has(&self, name: &str) -> bool {
        self.names().any(|given| given.eq_ignore_ascii_case(name))
    }

    /// The fields that have not been taken.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.given.iter().map(|(name, _)| name.as_str())
    }

    pub fn entries(&self) -> impl Iterator<Item = (&str, &Value)> {
        self.given.iter().map(|(name, value)| (name.as_str(), value))
    }

    /// Replaces `${NAME}` and `${NAME:-default}`. A value with neither keeps its dollar signs.
    pub fn expand_variables(&mut self) -> Result<()> {
        self.given.iter_mut().try_for_each(|(name, value)| expand_variables(name, value))
    }

    /// Takes a field that is not offered as a correction. A null counts as absent.
    pub fn remove(&mut self, name: &str) -> Option<Value> {
        let exact = self.names().position(|given| given == name);
        let index = exact.or_else(|| self.names().position(|it| it.eq_ignore_ascii_case(name)))?;
        Some(self.given.remove(index).1).filter(|value| !value.is_null())
    }

    pub fn value(&mut self, name: &'static str) -> Option<Value> {
        self.known.push(name);
        self.remove(name)
    }

    /// Only a YAML string will do, since `1.10` or `0x1f` would lose its spelling as a number.
    pub fn text(&mut self, name: &'static str) -> Result<Option<String>> {
        match self.value(name) {
            None => Ok(None),
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => bail!("`{name}` must be text: put it in quotes"),
        }
    }

    /// Any other field that is left empty counts as absent, which here would let everyone in.
    pub fn security_file<T: From<String>>(&mut self, name: &'static str) -> Result<Option<T>> {
        let (is_given, path) = (self.has(name), self.text(name)?);
        ensure!(
            path.is_some() || !is_given,
            "`{name}` is empty: name a file, or leave the field out"
        );
        Ok(path.map(T::from))
    }

    /// For other fields whose absence would lose records or weaken TLS.
    pub fn refuse_empty(&self, name: &str) -> Result<()> {
        let is_empty = |(given, value): (&str, &Value)| {
            given.eq_ignore_ascii_case(name) && (value.is_null() || value == "")
        };
        ensure!(
            !self.entries().any(is_empty),
            "`{name}` is empty: give a value, or leave the field out"
        );
        Ok(())
    }

    /// A section or a list, which a URL spells as JSON. Null if it is absent.
    pub fn nested(&mut self, name: &'static str) -> Result<Value> {
        match self.value(name).unwrap_or_default() {
            Value::String(json) => {
                serde_json::from_str(&json).with_context(|| format!("`{name}` is not valid JSON"))
            }
            value => Ok(value),
        }
    }

    /// A list of `[name, value]`, or a section.
    #[cfg(feature = "kafka")]
    pub fn pairs(&mut self, name: &'static str) -> Result<Vec<(String, String)>> {
        let pairs: Option<Vec<(Value, Value)>> = match self.nested(name)? {
            Value::Null => Some(Vec::new()),
            Value::Mapping(mapping) => Some(mapping.into_iter().collect()),
            list => serde_yaml_ng::from_value(list).ok(),
        };
        let texts = |(name, value)| Some((scalar(name).ok()?, scalar(value).ok()?));
        (pairs.and_then(|pairs| pairs.into_iter().map(texts).collect()))
            .with_context(|| format!(r#"`{name}` must be pairs, such as [["client.id", "mine"]]"#))
    }

    pub fn number<T: FromStr<Err: Display>>(&mut self, name: &'static str) -> Result<Option<T>> {
        let Some(text) = self.scalar(name)? else { return Ok(None) };
        let number = text.trim().parse();
        number
            .map(Some)
            .map_err(|why| anyhow!("`{name}` must be a whole number, not `{text}`: {why}"))
    }

    pub fn size(&mut self, name: &'static str) -> Result<Option<usize>> {
        let Some(text) = self.scalar(name)? else { return Ok(None) };
        parse_size(text.trim()).map(Some).with_context(|| format!("`{name}` cannot be `{text}`"))
    }

    pub fn flag(&mut self, name: &'static str) -> Result<Option<bool>> {
        self.choice(name, &[("true", true), ("false", false)])
    }

    pub fn choice<T: Copy>(
        &mut self,
        name: &'static str,
        choices: &[(&str, T)],
    ) -> Result<Option<T>> {
        let Some(text) = self.scalar(name)? else { return Ok(None) };
        let chosen = choices.iter().find(|(choice, _)| choice.eq_ignore_ascii_case(text.trim()));
        chosen.map(|(_, value)| Some(*value)).with_context(|| {
            let choices: Vec<_> = choices.iter().map(|(choice, _)| *choice).collect();
            format!("`{name}` cannot be `{text}`: it is one of {}", choices.join(", "))
        })
    }

    /// Refuses mq-bridge's fields for what zestmq does not do.
    pub fn refuse(&mut self, names: &[&str]) -> Result<()> {
        for name in names {
            let is_empty_list = |value: &Value| value.as_sequence().is_some_and(Vec::is_empty);
            let is_off = |value: &Value| ["none", "off", "false"].iter().any(|off| value == *off);
            if self
                .remove(name)
                .is_some_and(|it| it != false && !is_empty_list(&it) && !is_off(&it))
            {
                bail!("mq-bridge's `{name}` is not supported");
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Result<()> {
        let Some(unknown) = self.names().next() else { return Ok(()) };
        ensure!(
            !self.known.iter().any(|it| it.eq_ignore_ascii_case(unknown)),
            "`{unknown}` is given twice"
        );
        bail!("unknown field `{unknown}`; {}", suggestion(unknown, &self.known))
    }

    /// Any single value, as text.
    pub fn scalar(&mut self, name: &'static str) -> Result<Option<String>> {
        self.value(name).map(scalar).transpose().with_context(|| format!("`{name}`"))
    }
}

fn expand_variables(name: &str, value: &mut Value) -> Result<()> {
    let look_up = |name: &str| env::var(name).ok().filter(|it| !it.is_empty()).map(Some).ok_or(());
    match value {
        Value::String(text) if text.contains("${") => {
            check_variables(text).with_context(|| format!("`{name}`"))?;
            let expanded = shellexpand::env_with_context(text, look_up).map_err(|error| {
                let variable = error.var_name;
                anyhow!("`{name}` needs the environment variable {variable}, which is not set")
            })?;
            *text = expanded.into_owned();
            Ok(())
        }
        Value::Sequence(items) => items.iter_mut().try_for_each(|it| expand_variables(name, it)),
        Value::Mapping(map) => map.values_mut().try_for_each(|it| expand_variables(name, it)),
        _ => Ok(()),
    }
}

/// Refuses what expansion would leave as it is, or take for an unset variable.
fn check_variables(text: &str) -> Result<()> {
    for rest in text.split("$$").flat_map(|part| part.split("${").skip(1)) {
        let inside = rest.split_once('}').map(|(inside, _)| inside).filter(|it| !it.contains('$'));
        let inside = inside.context("each ${ needs its }, with no $ between them")?;
        let name = inside.split_once(":-").map_or(inside, |(name, _)| name);
        let is_text = !matches!(env::var(name), Err(env::VarError::NotUnicode(_)));
        ensure!(is_text, "the environment variable {name} is not UTF-8 text");
    }
    Ok(())
}

fn scalar(value: Value) -> Result<String> {
    match value {
        Value::String(text) => Ok(text),
        Value::Number(number) => Ok(number.to_string()),
        Value::Bool(flag) => Ok(flag.to_string()),
        _ => bail!("expected a single value"),
    }
}

/// Offers the nearest of the `known` names, or all of them if none is near.
pub fn suggestion(unknown: &str, known: &[&str]) -> String {
    let unknown = unknown.to_lowercase();
    let likeness = |name: &str| {
        let by_edits = strsim::normalized_damerau_levenshtein(&unknown, name);
        let is_part = name.split('_').any(|word| word == unknown) || name.starts_with(&unknown);
        if is_part { by_edits.max(NEAR_ENOUGH) } else { by_edits }
    };
    let nearest = known.iter().rev().max_by(|a, b| likeness(a).total_cmp(&likeness(b)));
    match nearest.filter(|name| likeness(name) >= NEAR_ENOUGH) {
        Some(name) => format!("did you mean `{name}`?"),
        None => format!("expected one of {}", known.join(", ")),
    }
}
