//! The argument of `--fill`.

/// Reads a percentage, with or without its sign.
pub fn parse(text: &str) -> Result<u8, &'static str> {
    let percent = text.strip_suffix('%').unwrap_or(text).parse().ok();
    percent
        .filter(|percent| (50..=100).contains(percent))
        .ok_or("give a whole percentage from 50 to 100, such as 90")
}
