//! Finding or creating the table, and the statements that fill it.
//!
//! Every name and type in a statement is as the server has quoted it, and payloads are parameters.

use std::borrow::Cow;
use std::ops::Range;
use std::pin::pin;

use anyhow::{Context, Result, anyhow, bail, ensure};
use bytes::Bytes;
use futures::SinkExt;
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Client, Error};

use super::columns::{Column, Columns};
use super::link::explain;
use super::rows::Rows;
use crate::copy::route::PostgresEnd;

/// The table's name and its index's. As in SQL, what is not in double quotes counts as lower case.
const NAMES: &str = "
    SELECT (SELECT string_agg(quote_ident(part), '.' ORDER BY place)
            FROM unnest(parts) WITH ORDINALITY AS _ (part, place)),
           quote_ident('idx_' || parts[cardinality(parts)] || '_locked_until')
    FROM parse_ident($1) AS parts";

const COLUMNS: &str = "
    SELECT attname::text, quote_ident(attname), format_type(atttypid, atttypmod),
           typoutput = 'byteaout'::regproc, typcategory = 'S',
           has_any_column_privilege(attrelid, 'INSERT')
    FROM pg_attribute JOIN pg_type ON pg_type.oid = atttypid
    WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum";

/// `COPY` passes over rules, and refuses views and tables with row security.
const SUITS_COPY: &str = "
    SELECT relkind IN ('r', 'p') AND NOT relhasrules AND NOT relrowsecurity
    FROM pg_class WHERE oid = to_regclass($1)";

/// `COPY` takes two more round trips than `INSERT`, which fewer rows do not repay.
const FEWEST_TO_COPY: usize = 200;

pub struct Table {
    name: String,
    layout: Layout,
}

enum Layout {
    /// The statements that fill the column `payload`: from an array, and faster if the table allows it.
    Payload {
        insert: String,
        copy: Option<String>,
    },
    Fields(Columns),
}

/// A statement, and its rows.
pub enum Insert<'a> {
    /// They are its one parameter.
    Bound(Cow<'a, str>, Box<dyn ToSql + Send + Sync + 'a>, Type),
    Copied(&'a str, Vec<Bytes>),
}

impl Insert<'_> {
    pub async fn run(&self, client: &Client) -> Result<u64, Error> {
        match self {
            Self::Bound(sql, rows, rows_type) => {
                client.execute_typed(sql, &[(&**rows, rows_type.clone())]).await
            }
            Self::Copied(sql, pieces) => {
                let mut sink = pin!(client.copy_in(*sql).await?);
                for piece in pieces {
                    sink.feed(piece.clone()).await?;
                }
                sink.finish().await
            }
        }
    }
}

impl Table {
    pub async fn open(client: &Client, end: &PostgresEnd) -> Result<Self> {
        let names = client.query_typed_one(NAMES, &[(&end.table, Type::TEXT)]).await;
        let names = names.map_err(plain).context("`table`")?;
        let (name, index): (String, String) = (names.try_get(0)?, names.try_get(1)?);
        let mut columns = describe(client, &name).await?;
        if columns.is_empty() && end.creates_table {
            let created = create(client, &name, &index).await;
            // Another copy may have been first.
            columns = describe(client, &name).await?;
            if columns.is_empty() {
                created.map_err(plain).with_context(|| format!("cannot create table {name}"))?;
            }
        }
        let cure = if end.has_auto_columns { "" } else { "; auto_create_table=true creates it" };
        ensure!(!columns.is_empty(), "there is no table {name}{cure}");
        let layout = match columns.iter().find(|column| column.name == "payload") {
            _ if end.has_auto_columns => Layout::Fields(Columns::new(columns)),
            Some(column) => {
                let suits = client.query_typed_one(SUITS_COPY, &[(&name, Type::TEXT)]).await;
                let copy = (column.holds_bytes && suits.map_err(plain)?.try_get(0)?)
                    .then(|| format!("COPY {name} (payload) FROM STDIN (FORMAT binary)"));
                Layout::Payload { insert: payload_statement(&name, column), copy }
            }
            None => bail!("table {name} has no column `payload`; columns=auto fills it from JSON"),
        };
        Ok(Self { name, layout })
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    /// The statements that store these in order, or else why one of them cannot be a row.
    pub fn inserts<'a>(
        &'a self,
        rows: &'a Rows,
        part: Range<usize>,
    ) -> Result<Vec<Insert<'a>>, String> {
        let payloads = || Vec::from_iter(part.clone().map(|row| rows.payload(row)));
        Ok(match &self.layout {
            Layout::Payload { copy: Some(copy), .. } if part.len() >= FEWEST_TO_COPY => {
                vec![Insert::Copied(copy, rows.pieces(part))]
            }
            Layout::Payload { insert, .. } => {
                vec![Insert::Bound(insert.into(), Box::new(payloads()), Type::BYTEA_ARRAY)]
            }
            Layout::Fields(columns) => {
                let runs = columns.runs(&payloads())?.into_iter();
                runs.map(|run| {
                    let sql = fields_statement(&self.name, &run.columns);
                    Insert::Bound(sql.into(), Box::new(run.json), Type::TEXT)
                })
                .collect()
            }
        })
    }
}

fn plain(error: Error) -> anyhow::Error {
    anyhow!(explain(&error))
}

/// Nothing, if there is no such table.
async fn describe(client: &Client, name: &str) -> Result<Vec<Column>> {
    let rows = client.query_typed(COLUMNS, &[(&name, Type::TEXT)]).await.map_err(plain)?;
    let column = |row: &tokio_postgres::Row| {
        ensure!(row.try_get::<_, bool>(5)?, "this user may not insert into table {name}");
        Ok(Column {
            name: row.try_get(0)?,
            quoted: row.try_get(1)?,
            sql_type: row.try_get(2)?,
            holds_bytes: row.try_get(3)?,
            holds_text: row.try_get(4)?,
        })
    };
    rows.iter().map(column).collect()
}

/// mq-bridge's table, which it can also read as a queue.
async fn create(client: &Client, name: &str, index: &str) -> Result<(), Error> {
    let statements = format!(
        "CREATE TABLE {name} (
             id bigserial PRIMARY KEY,
             payload bytea NOT NULL,
             locked_until timestamptz,
             created_at timestamptz DEFAULT now());
         CREATE INDEX IF NOT EXISTS {index} ON {name} (locked_until)"
    );
    client.batch_execute(&statements).await
}

fn payload_statement(table: &str, column: &Column) -> String {
    let value = match column {
        Column { holds_bytes: true, .. } => "bytes".into(),
        // A cast would cut a value that is too long, where an assignment refuses it.
        Column { holds_text: true, .. } => "convert_from(bytes, 'UTF8')".into(),
        Column { sql_type, .. } => format!("convert_from(bytes, 'UTF8')::{sql_type}"),
    };
    format!("INSERT INTO {table} (payload) SELECT {value} FROM unnest($1) AS bytes")
}

fn fields_statement(table: &str, columns: &[&Column]) -> String {
    let names: Vec<_> = columns.iter().map(|it| &*it.quoted).collect();
    let typed: Vec<_> = columns.iter().map(|it| format!("{} {}", it.quoted, it.sql_type)).collect();
    let (names, typed) = (names.join(", "), typed.join(", "));
    format!(
        "INSERT INTO {table} ({names}) SELECT * FROM json_to_recordset($1::json) AS _ ({typed})"
    )
}
