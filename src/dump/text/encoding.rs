//! The two ways in which a dump spells bytes.

use std::borrow::Cow;

use crate::error::Error;

const DIGITS: &[u8; 16] = b"0123456789abcdef";
const NOT_HEX: u8 = 0xff;
const NIBBLES: [u8; 256] = {
    let (mut table, mut value) = ([NOT_HEX; 256], 0);
    while value < 16 {
        table[DIGITS[value] as usize] = value as u8;
        table[DIGITS[value].to_ascii_uppercase() as usize] = value as u8;
        value += 1;
    }
    table
};

/// How a dump spells keys and values. Both carry any bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Encoding {
    /// Two hexadecimal digits a byte (`format=bytevalue`).
    #[default]
    Hex,
    /// Printable ASCII as it is, a backslash doubled, and other bytes as `\xx` (`format=print`).
    Printable,
}

impl Encoding {
    /// The bytes that a key or value stands for, when it is spelled as on a line of a dump.
    pub fn decode(self, text: &[u8]) -> crate::error::Result<Vec<u8>> {
        let (mut decoder, mut bytes) = (Decoder::new(self), Vec::new());
        if text.contains(&b'\n') || text.contains(&b'\r') {
            return Err(Error::invalid("a line end must be spelled in hex digits"));
        }
        decoder.feed(text, &mut bytes).and_then(|()| decoder.finish()).map(|()| bytes).map_err(Error::invalid)
    }

    pub(super) fn encode(self, bytes: &[u8], out: &mut Vec<u8>) {
        match self {
            Encoding::Hex => {
                let start = out.len();
                out.resize(start + 2 * bytes.len(), 0);
                for (pair, &byte) in out[start..].chunks_exact_mut(2).zip(bytes) {
                    pair.copy_from_slice(&hex(byte));
                }
            }
            Encoding::Printable => {
                for &byte in bytes {
                    match byte {
                        b'\\' => out.extend_from_slice(b"\\\\"),
                        b' '..=b'~' => out.push(byte),
                        _ => out.extend([b'\\'].into_iter().chain(hex(byte))),
                    }
                }
            }
        }
    }
}

fn hex(byte: u8) -> [u8; 2] {
    [DIGITS[usize::from(byte >> 4)], DIGITS[usize::from(byte & 15)]]
}

/// Spells a key for a message, in the way that `mdbx-dump -k` reads it.
pub(crate) fn spell_key(key: &[u8]) -> String {
    let mut spelled = Vec::new();
    Encoding::Printable.encode(key, &mut spelled);
    spelled.into_iter().map(char::from).collect()
}

/// Makes a table's name safe to print on a line of its own.
///
/// An ordinary name, in any script, is returned as it is. One that holds a control character, a line separator
/// or a change of writing direction is spelled in [`Encoding::Printable`].
pub fn escape_name(name: &[u8]) -> Cow<'_, [u8]> {
    let unsafe_char =
        |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    let odd = name
        .utf8_chunks()
        .any(|chunk| chunk.valid().contains(unsafe_char) || chunk.invalid().iter().any(|&byte| byte < 0xa0));
    if !odd {
        return name.into();
    }
    let mut escaped = Vec::new();
    Encoding::Printable.encode(name, &mut escaped);
    escaped.into()
}

/// Decodes one line that arrives in pieces of any size.
pub(super) struct Decoder {
    encoding: Encoding,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Between,
    Backslash,
    HighNibble(u8),
    /// After a carriage return, or white space that follows hex digits. Only more of it may come.
    Ending,
}

const BAD_ESCAPE: &str = "a backslash must be followed by another or by two hex digits \
    (`mdb_dump -p` before LMDB 0.9.25 gets this wrong; dump again without -p)";

impl Decoder {
    pub fn new(encoding: Encoding) -> Decoder {
        Decoder { encoding, state: State::Between }
    }

    /// Appends what `text`, which holds no line feed, stands for.
    pub fn feed(&mut self, mut text: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
        while !text.is_empty() {
            if self.state == State::Between {
                text = &text[self.decode_plain_run(text, out)..];
            }
            if let Some((&byte, rest)) = text.split_first() {
                self.state = self.step(byte, out)?;
                text = rest;
            }
        }
        Ok(())
    }

    /// Checks that the line did not end inside a byte.
    pub fn finish(self) -> Result<(), String> {
        match (self.state, self.encoding) {
            (State::Between | State::Ending, _) => Ok(()),
            (_, Encoding::Hex) => Err("the number of hex digits is odd".into()),
            (_, Encoding::Printable) => Err(BAD_ESCAPE.into()),
        }
    }

    /// Decodes the leading part of `text` that needs no state, and returns its length.
    fn decode_plain_run(&self, text: &[u8], out: &mut Vec<u8>) -> usize {
        if self.encoding == Encoding::Printable {
            let len = text.iter().position(|byte| matches!(byte, b'\\' | b'\r' | 0)).unwrap_or(text.len());
            out.extend_from_slice(&text[..len]);
            return len;
        }
        let (start, mut count) = (out.len(), 0);
        out.resize(start + text.len() / 2, 0);
        for (byte, pair) in out[start..].iter_mut().zip(text.chunks_exact(2)) {
            let (high, low) = (NIBBLES[usize::from(pair[0])], NIBBLES[usize::from(pair[1])]);
            if high | low == NOT_HEX {
                break;
            }
            *byte = high << 4 | low;
            count += 1;
        }
        out.truncate(start + count);
        2 * count
    }

    fn step(&self, byte: u8, out: &mut Vec<u8>) -> Result<State, String> {
        let nibble = Some(NIBBLES[usize::from(byte)]).filter(|&nibble| nibble != NOT_HEX);
        let mut emit = |byte| {
            out.push(byte);
            Ok(State::Between)
        };
        match (self.encoding, self.state, byte, nibble) {
            (_, State::HighNibble(high), _, Some(low)) => emit(high << 4 | low),
            (_, State::Between | State::Ending, b'\r', _) => Ok(State::Ending),
            (Encoding::Hex, State::Between | State::Ending, b' ' | b'\t', _) => Ok(State::Ending),
            (Encoding::Hex, State::Between, _, Some(high)) => Ok(State::HighNibble(high)),
            (Encoding::Hex, State::Ending, _, _) => Err("there is white space between the hex digits".into()),
            (Encoding::Hex, _, b'\r' | b' ' | b'\t', _) => Err("the number of hex digits is odd".into()),
            (Encoding::Hex, _, _, _) => Err(format!("'{}' is not a hex digit", byte.escape_ascii())),
            (_, State::Between, b'\\', _) => Ok(State::Backslash),
            (_, State::Between, 0, _) => Err("a zero byte must be written as \\00".into()),
            (_, State::Between, _, _) | (_, State::Backslash, b'\\', _) => emit(byte),
            (_, State::Backslash, _, Some(high)) => Ok(State::HighNibble(high)),
            (_, State::Ending, _, _) => Err("a carriage return inside a line must be written as \\0d".into()),
            _ => Err(BAD_ESCAPE.into()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_survives_however_the_line_is_cut_into_pieces() {
        let bytes: Vec<u8> = (0..=255).chain(*b"a\\41b\0\\\\").collect();
        for encoding in [Encoding::Hex, Encoding::Printable] {
            let mut text = Vec::new();
            encoding.encode(&bytes, &mut text);
            text.push(b'\r');
            for piece in 1..8 {
                let (mut decoder, mut out) = (Decoder::new(encoding), Vec::new());
                text.chunks(piece).for_each(|piece| decoder.feed(piece, &mut out).unwrap());
                decoder.finish().unwrap();
                assert_eq!(out, bytes);
            }
        }
    }

    #[test]
    fn only_names_that_could_harm_a_line_are_escaped() {
        for name in ["a b", "a\\41", "größe", "表"].map(str::as_bytes).into_iter().chain([&b"caf\xe9"[..]])
        {
            assert_eq!(escape_name(name), name);
        }
        assert_eq!(escape_name(b"a\\\n\x1b[2J"), &b"a\\\\\\0a\\1b[2J"[..]);
        assert_eq!(escape_name(b"\x9b"), &b"\\9b"[..]);
        assert_eq!(escape_name("\u{202e}".as_bytes()), &b"\\e2\\80\\ae"[..]);
    }
}
