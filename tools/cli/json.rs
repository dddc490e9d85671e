//! The one way in which the tools print JSON.

use std::io::{self, Write};

use serde_json::Value;

use crate::launch::is_unsafe_to_print;

/// Prints `value`, indented and with a final newline. JSON lets a string hold characters that command a terminal or
/// reorder a line. They are written as `\uXXXX`, which every parser reads back as the same string.
pub fn print_json(out: &mut impl Write, value: &Value) -> io::Result<()> {
    let mut text = String::new();
    for c in format!("{value:#}\n").chars() {
        // Those below a space are escaped already, unless they are the line ends of the layout.
        if c > ' ' && is_unsafe_to_print(c) {
            text += &format!("\\u{:04x}", u32::from(c));
        } else {
            text.push(c);
        }
    }
    out.write_all(text.as_bytes())
}
