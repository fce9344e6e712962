//! A peer's bytes as text that can neither command a terminal nor rearrange or hide its neighbours.

use unicode_properties::{GeneralCategory, UnicodeGeneralCategory};

use crate::cat::plain;

/// Formats include the bidirectional overrides. An unassigned character has no known width.
fn is_harmful(character: char) -> bool {
    use GeneralCategory::*;
    !matches!(character, ' '..='~')
        && matches!(
            character.general_category(),
            Control | Format | LineSeparator | ParagraphSeparator | Unassigned
        )
}

/// Spells a frame as `--subscribe` would take it.
pub fn frame(frame: &[u8]) -> String {
    let mut text = Vec::new();
    plain::escape(frame, is_harmful, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}

/// Spells the bytes of each harmful character as `\xNN`.
pub fn text(text: &str) -> String {
    escaped(text, |harmful| harmful.bytes().map(|byte| format!("\\x{byte:02x}")).collect())
}

/// Spells each harmful character as `\uNNNN`. In compact JSON only strings can have any.
pub fn json(json: &str) -> String {
    escaped(json, |harmful| harmful.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect())
}

fn escaped(text: &str, spell: impl Fn(&str) -> String) -> String {
    let (mut escaped, mut start) = (String::with_capacity(text.len()), 0);
    for (index, harmful) in text.match_indices(is_harmful) {
        escaped.extend([&text[start..index], &spell(harmful)]);
        start = index + harmful.len();
    }
    escaped + &text[start..]
}
