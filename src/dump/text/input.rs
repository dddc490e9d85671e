//! A dump's bytes as UTF-8, whichever byte-order mark an editor or a shell gave them.

use std::io::{self, BufReader, Cursor, Read};

pub(super) const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";
const BUFFER: usize = 256 << 10;

/// Drops a leading byte-order mark, and converts UTF-16, which Windows PowerShell's `>` writes.
pub(super) fn open<'a>(mut input: impl Read + 'a) -> io::Result<BufReader<Box<dyn Read + 'a>>> {
    let mut start = Vec::new();
    input.by_ref().take(UTF8_MARK.len() as u64).read_to_end(&mut start)?;
    let is_utf16 = matches!(start[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]);
    let text = Cursor::new(if start == UTF8_MARK { Vec::new() } else { start }).chain(input);
    let text = if is_utf16 { decode_utf16(text)? } else { Box::new(text) };
    Ok(BufReader::with_capacity(BUFFER, text))
}

/// `text` starts with its byte-order mark. Malformed input is an error, since a replacement character would be loaded as data.
#[cfg(feature = "tools")]
fn decode_utf16<'a>(text: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    struct Explained<R>(R);
    impl<R: Read> Read for Explained<R> {
        fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
            let problem = "the input is marked as UTF-16, but is cut or is not UTF-16";
            self.0.read(buffer).map_err(|error| match encoding_rs_rw::MalformedError::wrapped_in(&error) {
                Some(_) => io::Error::new(io::ErrorKind::InvalidData, problem),
                None => error,
            })
        }
    }
    // The decoder takes the byte order from the mark.
    let decoder = encoding_rs::UTF_16LE.new_decoder();
    Ok(Box::new(Explained(encoding_rs_rw::DecodingReader::new(BufReader::new(text), decoder))))
}

#[cfg(not(feature = "tools"))]
fn decode_utf16<'a>(_: impl Read + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Err(io::Error::new(io::ErrorKind::InvalidData, "the input is UTF-16, which needs the feature `tools`"))
}

#[cfg(all(test, feature = "tools"))]
mod tests {
    use super::*;

    #[test]
    fn malformed_utf16_is_refused() {
        let read = |bytes: &[u8]| io::read_to_string(open(bytes)?);
        assert_eq!(read(b"\xfe\xff\0a\xd8\x3d\xde\x02").unwrap(), "a\u{1f602}");
        for bytes in [&b"\xff\xfea\0b"[..], b"\xff\xfe\x3d\xd8", b"\xff\xfe\x02\xdea\0"] {
            assert!(read(bytes).unwrap_err().to_string().contains("marked as UTF-16"));
        }
    }
}
