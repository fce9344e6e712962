//! The live table: which part of it is on the screen, and the keys that change that.

use std::future::pending;
use std::io::{self, Write};

use anyhow::{Context, Result};
use crossterm::event::{Event, KeyCode, KeyModifiers};
use tokio::sync::mpsc;

use super::table::{self, FIXED_LINES, HEADINGS_LINE};
use super::{Top, Wake, terminal};
use crate::console;

const KEYS: &str = "q quit   s sort   ↑ ↓ PgUp PgDn scroll";

/// Shows the table until a key or `--count` ends it.
pub async fn show(top: &mut Top) -> Result<()> {
    let events = terminal::take().context("cannot take over the terminal")?;
    let mut view = View { events, skipped: 0, rows: 0, width: 0 };
    while !top.is_done() {
        view.draw(top).context("cannot write standard output")?;
        if let Wake::Input(event) = top.receive_until(view.next_event()).await?
            && !view.obey(&event, top)
        {
            return Ok(());
        }
    }
    // Whoever gave a count wants the result, which would vanish with the screen.
    terminal::give_back();
    let lines = table::lines(top, view.skipped, view.rows, view.width);
    Ok(writeln!(io::stdout(), "{}", lines.join("\n"))?)
}

struct View {
    events: mpsc::Receiver<Event>,
    /// How many topics have been scrolled past.
    skipped: usize,
    /// The room for topics at the latest drawing.
    rows: usize,
    width: usize,
}

impl View {
    async fn next_event(&mut self) -> Event {
        let Some(event) = self.events.recv().await else { return pending().await };
        event
    }

    fn draw(&mut self, top: &Top) -> io::Result<()> {
        let (width, height) = terminal::size();
        self.width = width;
        self.rows = height.saturating_sub(FIXED_LINES).min(top.most_rows);
        self.skipped = self.skipped.min(top.topics.len().saturating_sub(self.rows));

        let mut lines = table::lines(top, self.skipped, self.rows, width);
        let mut footer = KEYS.to_owned();
        match console::latest_held() {
            // It may say why nothing comes, so none of it is cut off while there is room.
            Some(note) if top.topics.len() == 0 => lines.extend(table::wrapped(&note, width)),
            Some(note) => footer = format!("q quit   latest note: {note}"),
            None => {}
        }
        lines.resize(height, String::new());
        if height >= FIXED_LINES {
            lines[height - 1] = table::fitted(&footer, width);
        }
        terminal::draw(&lines, HEADINGS_LINE)
    }

    /// Returns false for a key that quits.
    fn obey(&mut self, event: &Event, top: &mut Top) -> bool {
        let Some(key) = event.as_key_press_event() else { return true };
        self.skipped = match key.code {
            KeyCode::Char('q' | 'Q') => return false,
            // In raw mode this is no signal.
            KeyCode::Char('c') if key.modifiers.contains(KeyModifiers::CONTROL) => return false,
            KeyCode::Char('s' | 'S') => {
                top.order = table::next_order(top.order);
                0
            }
            KeyCode::Up => self.skipped.saturating_sub(1),
            KeyCode::Down => self.skipped + 1,
            KeyCode::PageUp => self.skipped.saturating_sub(self.rows),
            KeyCode::PageDown => self.skipped + self.rows,
            KeyCode::Home => 0,
            KeyCode::End => top.topics.len(),
            _ => self.skipped,
        };
        true
    }
}
