//! Blank lines in bare text. Each is an empty key or value, but people also put them between pairs.

/// Follows the lines as if they were pairs with blank lines in between, for as long as they could be.
#[derive(Default)]
pub(super) struct Spacing {
    next: Next,
    pairs: u64,
    starts_blank: bool,
    /// The first blank line after a pair.
    first_gap: Option<u64>,
    /// The blank lines that came last.
    trailing: u64,
    lines: u64,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Next {
    #[default]
    KeyOrBlank,
    Value,
    Blank,
    /// Two pairs had nothing between them.
    Anything,
}

/// Something to say about a line.
pub(super) type Remark = (u64, &'static str);

impl Spacing {
    pub fn see(&mut self, is_blank: bool) {
        self.lines += 1;
        self.trailing = if is_blank { self.trailing + 1 } else { 0 };
        self.starts_blank |= is_blank && self.lines == 1;
        self.next = match (self.next, is_blank) {
            (Next::KeyOrBlank, true) => Next::KeyOrBlank,
            (Next::KeyOrBlank, false) => Next::Value,
            (Next::Value, _) => {
                self.pairs += 1;
                Next::Blank
            }
            (Next::Blank, true) => {
                self.first_gap.get_or_insert(self.lines);
                Next::KeyOrBlank
            }
            (Next::Blank, false) | (Next::Anything, _) => Next::Anything,
        };
    }

    /// At the end of the input: an error if blank lines part every pair, or else perhaps a warning.
    pub fn judge(&self) -> Result<Option<Remark>, Remark> {
        let is_parted = self.pairs >= 2 && matches!(self.next, Next::KeyOrBlank | Next::Blank);
        match self.first_gap.filter(|_| is_parted) {
            // That is also how an empty key and an empty value look in a sorted table of three entries.
            Some(line) if self.starts_blank && self.pairs == 2 => {
                Ok(Some((line, "blank lines were loaded as empty keys or values, not as gaps between pairs")))
            }
            Some(line) => Err((
                line,
                "blank lines part the pairs, but each would be loaded as an empty key or value; remove them",
            )),
            None if self.trailing >= 2 => Ok(Some((
                self.lines - 1,
                "the blank lines at the end were loaded as an empty key with an empty value",
            ))),
            None => Ok(None),
        }
    }
}
