//! What a dump, a load, an import or a salvage has to say when it has finished.

use std::fmt::Display;

use crate::error::Error;

/// A dump of many tables must not fill memory, or a screen, with one complaint.
const MAX_WARNINGS: usize = 100;

/// The outcome of a dump, a load, an import or a salvage that ran to its end.
#[derive(Clone, Debug, Default)]
#[must_use = "it may hold warnings, or list what a rescue could not read"]
pub struct Report {
    pub(crate) tables: u64,
    pub(crate) entries: u64,
    pub(crate) lost: Vec<Error>,
    warnings: Vec<String>,
}

impl Report {
    /// The number of tables that were transferred. In a load, the number of sections.
    pub fn tables(&self) -> u64 {
        self.tables
    }

    /// The number of pairs that were transferred.
    pub fn entries(&self) -> u64 {
        self.entries
    }

    /// What the user should be told, a line each. The wording may change.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// What a rescue or a salvage could not read, by table and page. Always empty otherwise.
    pub fn lost(&self) -> &[Error] {
        &self.lost
    }

    /// Adds a warning about `table`, which is `None` for the main table.
    pub(crate) fn warn_of(&mut self, table: Option<&[u8]>, warning: impl Display) {
        match table {
            Some(name) => self.warn(format_args!("table {:?}: {warning}", String::from_utf8_lossy(name))),
            None => self.warn(format_args!("main table: {warning}")),
        }
    }

    pub(crate) fn warn(&mut self, warning: impl Display) {
        match self.warnings.len() {
            0..MAX_WARNINGS => self.warnings.push(warning.to_string()),
            MAX_WARNINGS => self.warnings.push("further warnings are left out".into()),
            _ => {}
        }
    }
}
