//! Notices bare text (`mdbx-load -T`) that was not written as a line for each key and a line for each value.
//!
//! Any even number of lines can be read as pairs, so a dump, a spreadsheet's rows or a list with gaps would load
//! without complaint, as wrong pairs. The lines are judged as they are spelled, so an escape always settles a doubt.

/// What parts the columns of a row, besides a tab.
const SEPARATORS: [u8; 4] = *b",;|=";
/// This much of a line's start is enough to recognise a line of a dump's header.
const START: usize = 32;

/// The number of a line, and what is wrong with it.
pub(super) type Refusal = (u64, String);

/// What matters of one line.
#[derive(Default)]
struct Line {
    start: Vec<u8>,
    has_tab: bool,
    is_in_quotes: bool,
    /// How often each of [`SEPARATORS`] occurs outside quotes.
    separators: [u64; SEPARATORS.len()],
    /// The `=` that the line ends in so far. They are the padding of Base64, and part no columns.
    padding: u64,
}

#[derive(Default)]
pub(super) struct BareText {
    line: Line,
    /// The lines that have ended, and those of them that are not blank.
    lines: u64,
    filled_lines: u64,
    /// A line has come that no header of a dump has.
    is_past_header: bool,
    /// The last line was a key, and held a tab.
    key_has_tab: bool,
    /// The separators of the first line that is not blank, which may be a title.
    first_row: [u64; SEPARATORS.len()],
    /// For each separator, the count that all later lines have had, or 0 if they differ.
    later_rows: [u64; SEPARATORS.len()],
    first_empty_key: Option<u64>,
    /// A key would lack its value here, had each blank line in a key's place been skipped.
    gapless_wants_value: bool,
}

impl BareText {
    /// Takes the next piece of a line, before its escapes are decoded.
    pub fn see(&mut self, piece: &[u8]) {
        let may_be_rows = self.filled_lines < 2 || self.later_rows.iter().any(|&count| count > 0);
        let line = &mut self.line;
        if !self.is_past_header {
            line.start.extend(piece.iter().take(START - line.start.len()));
        }
        line.has_tab |= piece.contains(&b'\t');
        for &byte in piece.iter().take_while(|_| may_be_rows).filter(|&&byte| byte != b'\r') {
            line.is_in_quotes ^= byte == b'"';
            if let Some(index) = SEPARATORS.iter().position(|&other| other == byte && !line.is_in_quotes) {
                line.separators[index] += 1;
            }
            line.padding = if byte == b'=' && !line.is_in_quotes { line.padding + 1 } else { 0 };
        }
    }

    /// Ends a line. Keys and values alternate, starting with a key.
    pub fn end_line(&mut self, is_blank: bool) -> Result<(), Refusal> {
        let Line { start, has_tab, mut separators, padding, .. } = std::mem::take(&mut self.line);
        self.lines += 1;
        self.gapless_wants_value = !self.gapless_wants_value && !is_blank;
        let follows_key_with_tab = std::mem::replace(&mut self.key_has_tab, has_tab && self.lines % 2 == 1);
        if is_blank {
            return Ok(());
        }
        if follows_key_with_tab && has_tab {
            return Err((self.lines - 1, rows(b'\t')));
        }
        if !self.is_past_header && start.trim_ascii().eq_ignore_ascii_case(b"HEADER=END") {
            return Err((self.lines, "the input is a dump, and not bare text; load it without -T".into()));
        }
        self.is_past_header = self.is_past_header || !start.contains(&b'=');
        separators[SEPARATORS.len() - 1] -= padding;
        self.filled_lines += 1;
        match self.filled_lines {
            1 => self.first_row = separators,
            2 => self.later_rows = separators,
            _ => self.later_rows.iter_mut().zip(separators).for_each(|(all, this)| {
                *all = if *all == this { this } else { 0 };
            }),
        }
        Ok(())
    }

    /// Notes that the last two lines were loaded as an empty key and its value.
    pub fn note_empty_key(&mut self) {
        self.first_empty_key.get_or_insert(self.lines - 1);
    }

    /// Judges the whole input, once it has ended.
    pub fn judge(&self) -> Result<(), Refusal> {
        if self.key_has_tab {
            return Err((self.lines, rows(b'\t')));
        }
        for (index, separator) in SEPARATORS.into_iter().enumerate() {
            let count = self.later_rows[index];
            // One line after a title proves nothing, since it is just as well a key's value.
            if count > 0 && (self.first_row[index] == count || self.filled_lines > 2) {
                return Err((1, rows(separator)));
            }
        }
        match self.first_empty_key {
            Some(line) if !self.gapless_wants_value => {
                let problem = "this blank line may be a gap between pairs or an empty key; remove such gaps, \
                    or give an empty key in a dump";
                Err((line, problem.into()))
            }
            _ => Ok(()),
        }
    }
}

fn rows(separator: u8) -> String {
    let name = if separator == b'\t' { "a tab".into() } else { format!("'{}'", char::from(separator)) };
    format!(
        "the lines look like rows whose columns are parted by {name}, but -T takes a key on one line and its \
         value on the next; split the rows, or if {name} belongs to the keys, write it there as \\{separator:02x}"
    )
}
