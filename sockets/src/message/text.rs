//! Frames as text and as JSON.

use std::fmt;
use std::str::Utf8Error;

use thiserror::Error;

use super::Message;

/// Why a frame could not be read as text or as JSON. Each variant has the frame's index.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum FrameError {
    /// The message has too few frames.
    #[error("the message has no frame {0}")]
    Missing(usize),
    /// The frame is not UTF-8.
    #[error("frame {0} is not text: {1}")]
    NotText(usize, #[source] Utf8Error),
    /// The frame is not JSON, or not of the wanted type.
    #[cfg(feature = "serde")]
    #[error("frame {0} is not the expected JSON: {1}")]
    Json(usize, #[source] serde_json::Error),
}

impl Message {
    /// The frame at `index`, as text.
    ///
    /// ```
    /// let message = zestmq::Message::from(["orders.eu", "3 lemons"]);
    /// assert_eq!(message.text(1)?, "3 lemons");
    /// # Ok::<(), zestmq::FrameError>(())
    /// ```
    pub fn text(&self, index: usize) -> Result<&str, FrameError> {
        let frame = self.get(index).ok_or(FrameError::Missing(index))?;
        str::from_utf8(frame).map_err(|error| FrameError::NotText(index, error))
    }

    /// The frame at `index`, parsed as JSON. Needs the `serde` feature. [`json_frame`] makes such frames.
    #[cfg(feature = "serde")]
    pub fn json<'a, T: serde::Deserialize<'a>>(&'a self, index: usize) -> Result<T, FrameError> {
        serde_json::from_str(self.text(index)?).map_err(|error| FrameError::Json(index, error))
    }
}

/// A frame that holds `value` as JSON, for [`Message::json`] to read. Needs the `serde` feature.
///
/// ```
/// let message = zestmq::Message::from(("prices", zestmq::json_frame(&[3, 5])?));
/// assert_eq!(message.json::<Vec<u32>>(1)?, [3, 5]);
/// # Ok::<(), std::io::Error>(())
/// ```
#[cfg(feature = "serde")]
pub fn json_frame(value: &(impl serde::Serialize + ?Sized)) -> serde_json::Result<Vec<u8>> {
    serde_json::to_vec(value)
}

/// The frames on one line, with ` | ` between them, for people to read.
///
/// Text stays as it is. Other bytes are written as `\xNN`, and so are the characters by which a peer
/// could command a terminal, start a line or reverse its direction.
///
/// ```
/// let message = zestmq::Message::from(("café", b"\x1b[2J\xff"));
/// assert_eq!(message.to_string(), r"café | \x1b[2J\xff");
/// ```
impl fmt::Display for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&Vec::from_iter(self.frames().map(printable)).join(" | "))
    }
}

fn printable(frame: &[u8]) -> String {
    let spelled = |byte: u8| format!("\\x{byte:02x}");
    let mut text = String::with_capacity(frame.len());
    for chunk in frame.utf8_chunks() {
        for character in chunk.valid().chars() {
            if is_harmful(character) {
                text.extend(character.encode_utf8(&mut [0; 4]).bytes().map(spelled));
            } else {
                text.push(character);
            }
        }
        text.extend(chunk.invalid().iter().copied().map(spelled));
    }
    text
}

fn is_harmful(character: char) -> bool {
    let ends_a_line = matches!(character, '\u{2028}' | '\u{2029}');
    let overrides_direction =
        matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    character.is_control() || ends_a_line || overrides_direction
}
