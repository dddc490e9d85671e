//! Dumping, whatever the source: which tables go out, and what the user is told about them.

use std::collections::HashMap;
use std::io::Write;

use super::Report;
use super::flags::TableFlags;
use super::key_range::KeyRange;
use super::text::{Encoding, Header, Writer, spell_key};
use crate::admin::Progress;
use crate::admin::meter::Meter;
use crate::admin::order_check::{OrderCheck, Step};
use crate::error::{Error, ErrorKind, Result};

/// The longest key or duplicate that a stock build of LMDB 0.9 takes.
const LMDB_KEY_LIMIT: usize = 511;

/// Which tables a dump holds.
#[derive(Clone, Debug, Default)]
pub(crate) enum Selection {
    #[default]
    Main,
    Named(Vec<u8>),
    All,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct DumpPlan {
    pub selection: Selection,
    pub encoding: Encoding,
    pub rescue: bool,
    pub keys: Option<KeyRange>,
    /// The ranges that take the place of `keys` in some tables.
    pub keys_by_table: HashMap<Option<Vec<u8>>, Option<KeyRange>>,
}

impl DumpPlan {
    /// Returns the range that a table's section is limited to, if any.
    pub fn keys_in(&self, header: &Header) -> Option<&KeyRange> {
        self.keys_by_table.get(&header.table).unwrap_or(&self.keys).as_ref()
    }
}

/// A table that could be dumped. `T` locates its content in the source.
pub(crate) struct Section<T> {
    pub header: Header,
    /// For the main table, this leaves out the records of named tables.
    pub entries: u64,
    pub pages: u64,
    pub tree: T,
}

/// Takes sections and pairs from a source, and writes them.
pub(crate) struct Dumper<'a> {
    plan: &'a DumpPlan,
    writer: Writer<&'a mut dyn Write>,
    meter: Meter<'a>,
    report: Report,
    table: Option<Vec<u8>>,
    keys: Option<&'a KeyRange>,
    order_check: OrderCheck,
    flags: TableFlags,
    /// Whether the current table may still draw a warning of each kind.
    watch_order: bool,
    watch_limits: bool,
    /// Set for a source whose pairs LMDB might refuse.
    beyond_lmdb: bool,
}

impl<'a> Dumper<'a> {
    pub fn new(
        plan: &'a DumpPlan,
        out: &'a mut dyn Write,
        progress: &'a mut dyn FnMut(Progress),
    ) -> Dumper<'a> {
        Dumper {
            plan,
            writer: Writer::new(out),
            meter: Meter::new(0, progress),
            report: Report::default(),
            table: None,
            keys: None,
            order_check: OrderCheck::new(TableFlags::default().order_rules()),
            flags: TableFlags::default(),
            watch_order: false,
            watch_limits: false,
            beyond_lmdb: false,
        }
    }

    /// Warns of pairs that LMDB could not load.
    pub fn watch_lmdb_limits(&mut self) {
        self.beyond_lmdb = true;
    }

    /// Picks the sections to write. The main table comes first, since `mdb_load` would take a later section
    /// without a name for more of the table before it.
    pub fn select<T>(&mut self, main: Section<T>, mut named: Vec<Section<T>>) -> Result<Vec<Section<T>>> {
        match &self.plan.selection {
            Selection::Main => {
                if !named.is_empty() {
                    let count = named.len();
                    self.report
                        .warn(format_args!("named tables ({count}) are not in this dump; -a dumps them"));
                }
                named = vec![main];
            }
            Selection::Named(name) => {
                named.retain(|section| section.header.table.as_ref() == Some(name));
                if named.is_empty() {
                    let cause = self.report.lost.pop();
                    return Err(
                        cause.unwrap_or_else(|| Error::from(ErrorKind::TableNotFound).in_table(Some(name)))
                    );
                }
            }
            Selection::All
                if main.entries > 0
                    || main.header.flags != TableFlags::default()
                    || main.header.codecs.is_set() =>
            {
                named.insert(0, main)
            }
            Selection::All => {}
        }
        for Section { header, entries, pages, .. } in &named {
            if let (Some(name), Some(false)) =
                (&header.key_order, self.plan.keys_in(header).map(KeyRange::needs_no_order))
            {
                let missing = ErrorKind::OrderMissing { name: name.to_string() };
                return Err(Error::from(missing).in_table(header.table.as_deref()));
            }
            self.meter.expect_table(*entries, pages.saturating_mul(header.page_size.unwrap_or(0)));
        }
        Ok(named)
    }

    pub fn begin(&mut self, header: Header) -> Result<()> {
        let header = Header { encoding: self.plan.encoding, ..header };
        self.writer.begin(&header)?;
        self.report.tables += 1;
        self.order_check = OrderCheck::new(header.flags.order_rules());
        self.flags = header.flags;
        self.keys = self.plan.keys_in(&header);
        self.watch_limits = self.beyond_lmdb;
        self.watch_order = header.key_order.is_none() && header.value_order.is_none();
        self.table = header.table;
        if !self.watch_order {
            self.warn("it is in a custom order, which `mdb_load` keeps only with -a");
        }
        Ok(())
    }

    pub fn pair(&mut self, key: &[u8], value: &[u8]) -> Result<()> {
        if self.keys.is_some_and(|keys| !keys.contains(key, |a, b| self.flags.keys().compare(a, b))) {
            return Ok(());
        }
        if self.order_check.step(key, value) != Step::Ascends && self.watch_order {
            self.watch_order = false;
            self.warn("it is in a custom order, or damaged; load it with -a to keep that order");
        }
        let fits = |item: &[u8]| (1..=LMDB_KEY_LIMIT).contains(&item.len());
        if self.watch_limits && !(fits(key) && (!self.flags.has(TableFlags::DUP_SORT) || fits(value))) {
            self.watch_limits = false;
            let (what, len) = if fits(key) { ("duplicate", value.len()) } else { ("key", key.len()) };
            self.warn(&match len {
                0 => format!("it has an empty {what}, which LMDB cannot load"),
                _ => format!(
                    "it has a {what} of {len} bytes, and a stock LMDB 0.9 loads at most {LMDB_KEY_LIMIT}"
                ),
            });
        }
        self.meter.pass_entry(key, value);
        Ok(self.writer.pair(key, value)?)
    }

    /// Fails with `error`, or in a rescue notes it and carries on.
    pub fn damage(&mut self, error: Error) -> Result<()> {
        self.lose(error, None)
    }

    /// Like [`Dumper::damage`], where it may be known how many entries go missing.
    pub fn lose(&mut self, error: Error, entries: Option<u64>) -> Result<()> {
        let table = self.table.as_deref();
        let (true, ErrorKind::Damaged { page, problem }) = (self.plan.rescue, error.kind()) else {
            return Err(error.in_table(table));
        };
        let same_page =
            |last: &Error| matches!(last.kind(), ErrorKind::Damaged { page: seen, .. } if seen == page);
        if !self.report.lost.last().is_some_and(same_page) {
            let mut problem = problem.clone();
            if let Some(entries) = entries {
                problem += &format!("; entries lost: {entries}");
            }
            if let Some(key) = self.order_check.last_key() {
                problem +=
                    &format!("; the last key before it is \"{}\"", spell_key(&key[..key.len().min(64)]));
            }
            self.report.lost.push(Error::damaged(*page, problem).in_table(table));
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Report> {
        self.writer.finish()?;
        self.meter.finish();
        self.report.entries = self.meter.entries();
        Ok(self.report)
    }

    fn warn(&mut self, warning: &str) {
        self.report.warn_of(self.table.as_deref(), warning);
    }
}
