//! From stored bytes to a spelling, as text or as JSON. Neither ever holds a tab, a line end or a command to a terminal.

use std::borrow::Cow;
use std::fmt::Write;

use mdbx_store::codec::{Bytes, Part};
use serde_json::Value;

use super::{Place, RAW, Type};
use crate::launch::is_unsafe_to_print;

impl Type {
    /// Spells a value. Bytes that are not of this type are shown raw.
    pub fn print(&self, bytes: &[u8]) -> String {
        self.whole(bytes, false).unwrap_or_else(|| raw(bytes))
    }

    /// Spells a key, so that [`parse`](Self::parse) returns these very bytes. Stored JSON does not always allow that.
    pub fn print_key(&self, bytes: &[u8]) -> String {
        let is_exact = |text: &String| self.parse(text.as_ref()).is_ok_and(|parsed| parsed == bytes);
        self.whole(bytes, false).filter(is_exact).unwrap_or_else(|| raw(bytes))
    }

    /// Returns a key or a value as one JSON value.
    pub fn print_json(&self, bytes: &[u8]) -> String {
        self.whole(bytes, true).unwrap_or_else(|| format!(r#"{{"raw":"{}"}}"#, hex(bytes)))
    }

    /// Whether the bytes are an item of this type.
    #[allow(dead_code, reason = "only mdbx-dump asks")]
    pub fn admits(&self, bytes: &[u8]) -> bool {
        self.whole(bytes, false).is_some()
    }

    fn whole(&self, mut bytes: &[u8], as_json: bool) -> Option<String> {
        self.take(&mut bytes, Place::Alone, as_json).filter(|_| bytes.is_empty())
    }

    /// Spells the item that starts `bytes`, and moves past it.
    fn take(&self, bytes: &mut &[u8], place: Place, as_json: bool) -> Option<String> {
        let string_if_json = |text: String| if as_json { quoted(&text) } else { text };
        let text = |text: &str| match place {
            Place::Alone if !as_json && !needs_quotes(text) => text.to_owned(),
            _ => quoted(text),
        };
        Some(match self {
            Type::Hex => string_if_json(hex(std::mem::take(bytes))),
            Type::Text => string_if_json(escaped(std::mem::take(bytes))),
            Type::Array(len) => string_if_json(hex(bytes.split_off(..*len)?)),
            Type::Str => text(str::from_utf8(&take_string(bytes, place)?).ok()?),
            Type::Bytes => {
                let string = take_string(bytes, place)?;
                let is_binary = |c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r');
                // A lone byte 9 or 10 is more likely a number than a tab or a line end.
                let is_text = |text: &&str| !text.contains(is_binary) && !text.starts_with(char::is_control);
                match str::from_utf8(&string).ok().filter(is_text) {
                    Some(string) => text(string),
                    None if as_json => format!(r#"{{"hex":"{}"}}"#, hex(&string)),
                    None => hex(&string),
                }
            }
            Type::Json => {
                let json = str::from_utf8(std::mem::take(bytes)).ok()?;
                serde_json::from_str::<Value>(json).ok()?;
                safe_json(json)
            }
            Type::Unit => if as_json { "null" } else { "()" }.into(),
            Type::Scalar(scalar) => match (scalar.print)(bytes.split_off(..scalar.width)?)? {
                // JSON has no such numbers.
                float if float.starts_with("NaN") || float.ends_with("inf") => string_if_json(float),
                other => other,
            },
            Type::Option(inner) => match bytes.split_off_first()? {
                0 => if as_json { "null" } else { "None" }.into(),
                1 => match (inner.take(bytes, place.within(), as_json)?, &**inner) {
                    (item, _) if !as_json => format!("Some({item})"),
                    // These can be null themselves.
                    (item, Type::Option(_) | Type::Unit | Type::Json) => format!("[{item}]"),
                    (item, _) => item,
                },
                _ => return None,
            },
            Type::Tuple(leading, last) => {
                let places =
                    leading.iter().map(|part| (part, Place::Leading)).chain([(&**last, Place::Last)]);
                let parts: Vec<_> =
                    places.map(|(part, place)| part.take(bytes, place, as_json)).collect::<Option<_>>()?;
                if as_json { format!("[{}]", parts.join(",")) } else { format!("({})", parts.join(", ")) }
            }
        })
    }
}

fn take_string<'b>(bytes: &mut &'b [u8], place: Place) -> Option<Cow<'b, [u8]>> {
    if place != Place::Leading {
        return Some(std::mem::take(bytes).into());
    }
    let string;
    (string, *bytes) = Bytes::decode_leading(bytes).ok()?;
    Some(string)
}

/// Whether bare text could not be seen whole, or would be read as something else.
fn needs_quotes(text: &str) -> bool {
    text.is_empty()
        || text.trim().len() < text.len()
        || text.contains(is_unsafe_to_print)
        || ["\"", "0x", RAW].iter().any(|start| text.starts_with(start))
}

pub(super) fn quoted(text: &str) -> String {
    safe_json(&Value::from(text).to_string())
}

/// Returns valid JSON on one line, with the same meaning. Characters below a space can occur only between its tokens.
fn safe_json(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            ..' ' => safe.push(' '),
            _ if is_unsafe_to_print(c) => _ = write!(safe, "\\u{:04x}", u32::from(c)),
            _ => safe.push(c),
        }
    }
    safe
}

/// Returns text in which a backslash is doubled, and each byte of anything unprintable is `\xx`.
fn escaped(bytes: &[u8]) -> String {
    let mut text = String::new();
    let escape =
        |text: &mut String, bytes: &[u8]| bytes.iter().for_each(|byte| _ = write!(text, "\\{byte:02x}"));
    for chunk in bytes.utf8_chunks() {
        for c in chunk.valid().chars() {
            match c {
                '\\' => text.push_str("\\\\"),
                _ if is_unsafe_to_print(c) => escape(&mut text, c.encode_utf8(&mut [0; 4]).as_bytes()),
                _ => text.push(c),
            }
        }
        escape(&mut text, chunk.invalid());
    }
    text
}

fn hex(bytes: &[u8]) -> String {
    let digits = bytes.iter().flat_map(|byte| [byte >> 4, byte & 15]);
    "0x".chars().chain(digits.map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)]))).collect()
}

fn raw(bytes: &[u8]) -> String {
    format!("{RAW}{})", hex(bytes))
}
