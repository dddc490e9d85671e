//! Loads a dump into a write transaction: through the builder or by puts while the input is sorted, and then through a sort.

use std::io::Read;

use super::Report;
use super::flags::TableFlags;
use super::table_options::{
    FOREIGN_ORDER, flags_of_layout, foreign_order, idle_flags_warning, layout_of_flags, layout_of_header,
};
use super::text::{Header, ItemLimits, Parser, spell_key};
use crate::admin::order_check::{OrderCheck, Step, WidthFaults};
use crate::error::{Error, ErrorKind, Result};
use crate::page::Layout;
use crate::sort::Repeats;
use crate::tree::{Hit, Path, Point, Value};
use crate::txn::{Editor, Put, Wanted, Writer};

#[derive(Clone, Debug)]
pub(crate) struct LoadPlan {
    /// The table that takes the whole dump. With `None`, each section goes to the table that it names.
    pub table: Option<Vec<u8>>,
    pub plain_text: bool,
    pub append: bool,
    pub sort: bool,
    pub overwrite: bool,
    pub max_value: usize,
}

impl Default for LoadPlan {
    fn default() -> LoadPlan {
        let max_value = u32::MAX as usize;
        LoadPlan { table: None, plain_text: false, append: false, sort: false, overwrite: true, max_value }
    }
}

/// A dump whose first header has been read.
pub(crate) struct Loader<'a> {
    plan: &'a LoadPlan,
    parser: Parser<'a>,
    first: Option<Header>,
    report: Report,
}

impl<'a> Loader<'a> {
    pub fn new(input: impl Read + 'a, plan: &'a LoadPlan) -> Result<Loader<'a>> {
        if plan.append && plan.sort {
            return Err(Error::invalid("a load cannot both keep the input's order and sort it"));
        }
        let mut parser = Parser::new(input, plan.plain_text)?;
        Ok(Loader { plan, first: parser.next_section()?, parser, report: Report::default() })
    }

    /// The page size of the database that was dumped, if the dump gives it.
    pub fn page_size(&self) -> Option<u64> {
        self.first.as_ref()?.page_size
    }

    /// After a failure the transaction holds part of the dump, and must be aborted.
    pub fn run(mut self, writer: &mut Writer) -> Result<Report> {
        let mut next = self.first.take();
        let asked = self.plan.table.as_deref();
        let first_name = next.as_ref().and_then(|header| header.table.clone());
        while let Some(header) = next {
            if asked.is_some() && header.table.as_deref().or(asked) != first_name.as_deref().or(asked) {
                let problem = "the dump holds more than one table, so it cannot go into the one that was asked \
                    for; load it without -s, or dump one table alone";
                return Err(ErrorKind::BadDump { line: self.parser.line(), problem: problem.into() }.into());
            }
            let name = asked.or(header.table.as_deref());
            self.section(writer, name, &header).map_err(|error| self.locate(error).in_table(name))?;
            self.report.tables += 1;
            next = self.parser.next_section()?;
        }
        for (line, word) in self.parser.unknown_words() {
            self.report.warn(format_args!("line {line}: unrecognized keyword ignored: {word}"));
        }
        Ok(self.report)
    }

    /// Gives the line to an error that the input caused.
    fn locate(&self, error: Error) -> Error {
        let problem = match error.kind() {
            ErrorKind::OutOfOrder => {
                "the entry does not sort after those before it, so it cannot be appended".into()
            }
            // It showed only when the entries were sorted, so the line is not that of the entry.
            kind @ ErrorKind::WrongWidth { .. } if let Some(key) = error.key() => {
                format!("among the entries up to here, for the key \"{}\": {kind}", spell_key(key))
            }
            kind @ (ErrorKind::TooLarge { .. }
            | ErrorKind::WrongWidth { .. }
            | ErrorKind::TableMismatch(_)
            | ErrorKind::OrderMissing { .. }
            | ErrorKind::InvalidArgument(_)) => kind.to_string(),
            _ => return error,
        };
        ErrorKind::BadDump { line: self.parser.line(), problem }.into()
    }

    fn section(&mut self, writer: &mut Writer, name: Option<&[u8]>, header: &Header) -> Result<()> {
        if let Some(warning) = idle_flags_warning(header.flags) {
            self.report.warn_of(name, warning);
        }
        let max_key = writer.connection().page_size().max_key();
        let mut editor = open_table(writer, name, header)?;
        let layout = *editor.layout();
        let mut section = Section {
            plan: self.plan,
            parser: &mut self.parser,
            header,
            limits: ItemLimits {
                key: max_key,
                value: if layout.multi { max_key } else { self.plan.max_value },
            },
            order_check: OrderCheck::new(flags_of_layout(&layout).order_rules()),
            layout,
            entries: 0,
            first_unsorted: None,
            first_repeat: None,
        };
        section.load(&mut editor)?;

        let Section { entries, first_unsorted, first_repeat, .. } = section;
        self.report.entries += entries;
        let mut warn = |warning: String| self.report.warn_of(name, warning);
        if *editor.layout() != layout {
            warn(format!(
                "the input is in a custom order; that order is kept under the name `{FOREIGN_ORDER}`, \
                 and searching needs its comparator"
            ));
        }
        if let Some(line) = first_unsorted.filter(|_| !header.unordered && !self.plan.sort) {
            warn(format!("the input is not in the table's order (first at line {line}), and was sorted"));
        }
        if let Some(line) = first_repeat.filter(|_| !self.plan.plain_text) {
            let what =
                if layout.multi { "a pair repeats" } else { "a key repeats in a table without duplicates" };
            warn(format!("{what} (first at line {line}), and only one was kept"));
        }
        Ok(())
    }
}

/// A header without options takes an existing table as it is, unless they name different codecs.
fn open_table<'w>(writer: &'w mut Writer, name: Option<&[u8]>, header: &Header) -> Result<Editor<'w>> {
    let mut layout = layout_of_header(header)?;
    if layout == (Layout { codecs: layout.codecs, ..layout_of_flags(TableFlags::default()) }) {
        match writer.find(name) {
            Ok(found) => layout = Layout { codecs: layout.codecs, ..found.record.layout },
            Err(error) if matches!(error.kind(), ErrorKind::TableNotFound) => {}
            Err(error) => return Err(error),
        }
    }
    let mut editor = writer.edit(name, &Wanted::exactly(layout))?;
    if editor.len() == 0 && !editor.layout().whole_separators {
        editor.relabel(Layout { whole_separators: true, ..*editor.layout() });
    }
    Ok(editor)
}

/// The pairs of one section on their way into a table.
struct Section<'s, 'a> {
    plan: &'s LoadPlan,
    parser: &'s mut Parser<'a>,
    header: &'s Header,
    limits: ItemLimits,
    order_check: OrderCheck,
    layout: Layout,
    entries: u64,
    first_unsorted: Option<u64>,
    first_repeat: Option<u64>,
}

impl Section<'_, '_> {
    fn load(&mut self, editor: &mut Editor<'_>) -> Result<()> {
        let mut step = self.advance()?;
        let is_built = step.is_some() && editor.len() == 0;
        if is_built {
            editor.build(|push| self.build(&mut step, push))?;
            if self.layout != *editor.layout() {
                editor.relabel(self.layout);
                // The editor still compares in the old order, so it must not be given the rest.
                step.map_or(Ok(()), |_| {
                    Err(Error::invalid("the entry repeats, or has a width that the table refuses"))
                })?;
            }
        }
        while let Some(now) = step {
            if matches!(now, Step::KeyDescends | Step::ValueDescends) && self.may_sort() {
                step = self.sort(editor, now, is_built)?;
            }
            let Some(now) = step else { break };
            self.note(now)?;
            self.put(editor)?;
            step = self.advance()?;
        }
        Ok(())
    }

    fn put(&self, editor: &mut Editor<'_>) -> Result<()> {
        let mode = match (self.plan.append, self.plan.overwrite) {
            (true, _) => Put::Append,
            (false, true) => Put::Overwrite,
            (false, false) => Put::Insert,
        };
        let (key, value) = self.parser.pair();
        editor.prepare()?;
        let is_kept = !self.plan.overwrite && mode == Put::Append && self.exists(editor)?;
        if !is_kept {
            editor.put_through(&mut Path::default(), key, Value::Bytes(value), mode)?;
        }
        Ok(())
    }

    /// A pair of the wrong width is left to a put, whose refusal then has the pair's line.
    fn may_sort(&self) -> bool {
        !self.plan.append && self.order_check.width_faults == WidthFaults::default()
    }

    /// Sorts and stores the pairs from the one in hand on. Returns the step to the first that it could not take, if any.
    ///
    /// Where the spill file cannot be made or cannot grow, as in a directory that may not be written, it takes what has fitted.
    fn sort(&mut self, editor: &mut Editor<'_>, first: Step, is_built: bool) -> Result<Option<Step>> {
        let (mut entries, mut step) = (editor.unsorted()?, Some(first));
        while let Some(now) = step.filter(|_| self.may_sort()) {
            self.note(now)?;
            let (key, value) = self.parser.pair();
            match entries.push(key, value) {
                Err(error) if matches!(error.kind(), ErrorKind::Io(_)) => break,
                result => result?,
            }
            step = self.advance()?;
        }
        if is_built && step.is_none() && editor.is_worth_unloading(&entries) {
            editor.unload_into(&mut entries)?;
        }
        let repeats = if self.plan.overwrite { Repeats::KeepLast } else { Repeats::KeepFirst };
        editor.load(entries.sort()?, repeats, &mut |_| Ok(())).map(|()| step)
    }

    fn advance(&mut self) -> Result<Option<Step>> {
        if !self.parser.next_pair(self.limits)? {
            return Ok(None);
        }
        self.entries += 1;
        let (key, value) = self.parser.pair();
        Ok(Some(self.order_check.step(key, value)))
    }

    /// Feeds the builder, and leaves in `step` the first pair that it cannot take.
    fn build(
        &mut self,
        step: &mut Option<Step>,
        mut push: impl FnMut(&[u8], &[u8]) -> Result<()>,
    ) -> Result<()> {
        while let Some(now) = *step {
            let (key, value) = self.parser.pair();
            let misaligned = self.layout.multi && value.len() % (1 << self.layout.align_shift) != 0;
            if misaligned || self.order_check.width_faults != WidthFaults::default() {
                break;
            }
            let custom = match now {
                Step::Ascends => None,
                Step::Repeats => break,
                Step::KeyDescends => Some(&mut self.layout.custom_key_order),
                Step::ValueDescends => Some(&mut self.layout.custom_value_order),
            };
            match custom {
                Some(order) if !order.is_set() && self.plan.append => *order = foreign_order(),
                Some(order) if !order.is_set() => break,
                _ => {}
            }
            push(key, value)?;
            *step = self.advance()?;
        }
        Ok(())
    }

    /// Notes a pair that is out of order. In a dump that LMDB wrote, that means a comparator that is not here.
    fn note(&mut self, step: Step) -> Result<()> {
        let line = self.parser.line() - 1;
        match step {
            Step::Ascends => {}
            Step::Repeats => _ = self.first_repeat.get_or_insert(line),
            _ if self.plan.append || self.order_check.width_faults != WidthFaults::default() => {}
            _ if self.header.is_from_lmdb() && !self.plan.sort => {
                let problem = "the entry is out of order, as in a table with a custom comparator; \
                    -a keeps the input's order, and --sort sorts it";
                return Err(ErrorKind::BadDump { line, problem: problem.into() }.into());
            }
            _ => _ = self.first_unsorted.get_or_insert(line),
        }
        Ok(())
    }

    fn exists(&self, editor: &Editor<'_>) -> Result<bool> {
        let (key, value) = self.parser.pair();
        let point = Point::before_value(key, value);
        Ok(editor.tree()?.seek(&mut Path::default(), point)? == Hit::Entry)
    }
}
