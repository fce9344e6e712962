//! `columns=auto`: the fields of a JSON payload go into the columns of the same names.

use std::collections::{BTreeMap, HashMap};

use serde_json::value::RawValue;

use crate::console::warn_once;
use crate::copy::json::Text;
use crate::lines::parse_json;

pub struct Column {
    pub name: String,
    /// Its name and its type, as SQL spells them.
    pub quoted: String,
    pub sql_type: String,
    pub holds_bytes: bool,
    pub holds_text: bool,
}

impl Column {
    /// Many programs write a whole number as `1.0`, which the server takes for no integer.
    fn fit<'a>(&self, json: &'a str) -> &'a str {
        let is_integer = matches!(&*self.sql_type, "smallint" | "integer" | "bigint");
        json.trim_end_matches('0').strip_suffix('.').filter(|_| is_integer).unwrap_or(json)
    }
}

pub struct Columns {
    /// Each with its name as a JSON string.
    all: Vec<(Column, String)>,
    by_name: HashMap<String, usize>,
    /// `None` where two columns differ only in case.
    by_lower_name: HashMap<String, Option<usize>>,
}

/// Neighbouring rows that name the same columns. Those that they leave out get their defaults.
pub struct Run<'a> {
    pub columns: Vec<&'a Column>,
    /// An array of objects, whose values are as they were written, so the server converts them.
    pub json: String,
}

/// A row's values, by the place of their column.
type Cells<'a> = BTreeMap<usize, &'a RawValue>;

impl Columns {
    pub fn new(columns: Vec<Column>) -> Self {
        let (mut by_name, mut by_lower_name) = (HashMap::new(), HashMap::new());
        for (place, Column { name, .. }) in columns.iter().enumerate() {
            by_name.insert(name.clone(), place);
            by_lower_name
                .entry(name.to_lowercase())
                .and_modify(|it| *it = None)
                .or_insert(Some(place));
        }
        let with_key = |column: Column| {
            let key = serde_json::Value::from(&*column.name).to_string();
            (column, key)
        };
        Self { all: columns.into_iter().map(with_key).collect(), by_name, by_lower_name }
    }

    pub fn runs(&self, payloads: &[&[u8]]) -> Result<Vec<Run<'_>>, String> {
        let rows: Vec<_> = payloads.iter().map(|it| self.cells(it)).collect::<Result<_, _>>()?;
        Ok(rows.chunk_by(|a, b| a.keys().eq(b.keys())).map(|rows| self.run(rows)).collect())
    }

    fn run(&self, rows: &[Cells<'_>]) -> Run<'_> {
        let mut json = String::new();
        for row in rows {
            json.push(if json.is_empty() { '[' } else { ',' });
            for (index, (&place, value)) in row.iter().enumerate() {
                json.extend([
                    if index == 0 { "{" } else { "," },
                    &self.all[place].1,
                    ":",
                    self.all[place].0.fit(value.get()),
                ]);
            }
            json.push('}');
        }
        json.push(']');
        Run { columns: rows[0].keys().map(|&place| &self.all[place].0).collect(), json }
    }

    /// A field with a column's exact name goes before one that differs in case.
    fn cells<'a>(&self, payload: &'a [u8]) -> Result<Cells<'a>, String> {
        let fields: BTreeMap<Text<'_>, &RawValue> = parse_json(payload)
            .map_err(|error| format!("columns=auto needs a JSON object: {error}"))?;
        let (mut cells, mut others) = (Cells::new(), Vec::new());
        for (Text(name), value) in fields {
            match self.by_name.get(&*name) {
                Some(&place) => _ = cells.insert(place, value),
                None => others.push((name, value)),
            }
        }
        let mut stray = None;
        for (name, value) in others {
            match self.by_lower_name.get(&name.to_lowercase()) {
                Some(&Some(place)) if !cells.contains_key(&place) => _ = cells.insert(place, value),
                _ => stray = Some(name),
            }
        }
        if cells.is_empty() {
            return Err("none of its fields is a column".into());
        } else if let Some(name) = stray {
            warn_once!("the field {name:.40?} is discarded, as are all that have no column");
        }
        Ok(cells)
    }
}
