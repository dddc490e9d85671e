//! Converts an LMDB file into a new, packed data file.

use std::io::{self, Write};
use std::path::Path;

use super::format::{Snapshot, Tree, Walker};
use super::named_orders::NamedOrders;
use crate::admin::image::Image;
use crate::admin::meter::Meter;
use crate::admin::order_check::{OrderCheck, Step};
use crate::admin::{Destination, Progress};
use crate::collections::sort_by;
use crate::dump::Report;
use crate::dump::table_options::{FOREIGN_ORDER, foreign_order, idle_flags_warning, layout_of_flags};
use crate::dump::text::spell_key;
use crate::error::{Error, ErrorKind, Field, Result};
use crate::page::{Fill, Layout, Meta, OrderKind, PageSize, TableRecord};
use crate::txn::check_name;

/// Starts again if the source changes meanwhile, or needs larger pages.
pub(crate) fn import_to_path(
    source: &Path,
    orders: &NamedOrders,
    fill: Fill,
    destination: impl Fn() -> Destination<'static>,
    progress: &mut dyn FnMut(Progress),
) -> Result<Report> {
    let attempt = |snapshot: &Snapshot| {
        with_fitting_pages(|size| import(snapshot, orders, fill, destination(), size, progress))
    };
    Snapshot::retry(source, || true, attempt)
}

/// A stream cannot be started again, so a dry run finds the page size first.
pub(crate) fn import_to_stream(
    source: &Path,
    orders: &NamedOrders,
    fill: Fill,
    out: &mut dyn Write,
    progress: &mut dyn FnMut(Progress),
) -> Result<Report> {
    let dry_run = |snapshot: &Snapshot| {
        with_fitting_pages(|size| {
            import(snapshot, orders, fill, Destination::Stream(&mut io::sink()), size, &mut |_| {})
                .map(|_| size)
        })
    };
    let size = Snapshot::retry(source, || true, dry_run)?;
    import(&Snapshot::open(source)?, orders, fill, Destination::Stream(out), size, progress)
}

#[cfg(feature = "unstable")]
pub(crate) fn import_to_memory(snapshot: &Snapshot) -> Result<Vec<u8>> {
    with_fitting_pages(|size| {
        let mut file = Vec::new();
        import(
            snapshot,
            &NamedOrders::default(),
            Fill::FULL,
            Destination::Stream(&mut file),
            size,
            &mut |_| {},
        )
        .map(|_| file)
    })
}

/// Runs `attempt` with the smallest pages that hold every key and duplicate.
fn with_fitting_pages<T>(mut attempt: impl FnMut(PageSize) -> Result<T>) -> Result<T> {
    let mut size = PageSize::DEFAULT;
    loop {
        let error = match attempt(size) {
            Ok(done) => return Ok(done),
            Err(error) => error,
        };
        let &ErrorKind::TooLarge { field: Field::Key | Field::Duplicate, size: needed, .. } = error.kind()
        else {
            return Err(error);
        };
        let mut larger = (1..).map_while(|shift| PageSize::new(size.bytes() << shift).ok());
        size = larger.find(|size| size.max_key() as u64 >= needed).ok_or(error)?;
    }
}

fn import(
    snapshot: &Snapshot,
    orders: &NamedOrders,
    fill: Fill,
    destination: Destination<'_>,
    size: PageSize,
    progress: &mut dyn FnMut(Progress),
) -> Result<Report> {
    let mut importer = Importer {
        walker: snapshot.walker(),
        orders,
        meter: Meter::new(0, progress),
        report: Report::default(),
    };
    destination.write(size, |image, meta| {
        image.leaf_fill = fill;
        snapshot.confirmed(|| importer.all_tables(snapshot, image, meta))
    })?;
    let Importer { mut meter, mut report, .. } = importer;
    meter.finish();
    report.entries = meter.entries();
    if size != PageSize::DEFAULT {
        report
            .warn(format_args!("the new database has {}-byte pages, to hold its longest keys", size.bytes()));
    }
    Ok(report)
}

struct Importer<'a> {
    walker: Walker<'a>,
    orders: &'a NamedOrders,
    meter: Meter<'a>,
    report: Report,
}

impl Importer<'_> {
    fn all_tables(&mut self, snapshot: &Snapshot, image: &mut Image<'_>, meta: &mut Meta) -> Result<()> {
        snapshot.require_sound_metas()?;
        let mut tables = snapshot.tables(Err)?;
        // The main table's own order may be another.
        sort_by(&mut tables, |a, b| a.name.cmp(&b.name));
        if let Some([twice, _]) = tables.array_windows().find(|[a, b]| a.name == b.name) {
            return Err(
                Error::damaged(twice.tree.holder, "a table is listed twice").in_table(Some(&twice.name))
            );
        }
        self.orders.check(|name| match name {
            None => Some(&snapshot.meta.main),
            Some(name) => tables.iter().find(|table| table.name[..] == *name).map(|table| &table.tree),
        })?;
        for tree in tables.iter().map(|table| &table.tree).chain([&snapshot.meta.main]) {
            let bytes = tree.pages().saturating_mul(snapshot.meta.page_size as u64);
            self.meter.expect_table(tree.entries, bytes);
            image.expected_len = image.expected_len.saturating_add(bytes);
        }
        let main = self.table(None, &snapshot.meta.main, image)?;
        let mut named = Vec::new();
        for table in &tables {
            let name = &table.name[..];
            let record = check_name(name).and_then(|()| self.table(Some(name), &table.tree, image));
            named.push((name, record.map_err(|error| error.in_table(Some(name)))?));
        }
        self.report.tables = named.len() as u64 + u64::from(main.tree.entries() > 0);
        image.finish_packing(main, &named, meta)
    }

    fn table(&mut self, name: Option<&[u8]>, tree: &Tree, image: &mut Image<'_>) -> Result<TableRecord> {
        let mut order_check = OrderCheck::new(tree.flags.order_rules());
        let (mut custom_keys, mut custom_values) = (false, false);
        let mut record = image.pack_table(layout_of_flags(tree.flags), |push| {
            let mut copy = |key: &[u8], value: &[u8]| {
                match order_check.step(key, value) {
                    Step::Ascends => {}
                    Step::KeyDescends => custom_keys = true,
                    Step::ValueDescends => custom_values = true,
                    Step::Repeats => {
                        let problem = format!("the tree under it has key \"{}\" twice", spell_key(key));
                        return Err(Error::damaged(tree.root.unwrap_or(tree.holder), problem));
                    }
                }
                self.meter.pass_entry(key, value);
                push(key, value)
            };
            self.walker.walk(tree, &mut copy).map(drop)
        })?;
        // None of these changes alters how the pages read, since separators are whole already.
        let Layout { key_order, value_order, fixed_width, custom_key_order, custom_value_order, .. } =
            &mut record.layout;
        let named = self.orders.of(name);
        (*custom_key_order, *custom_value_order) = (named.keys, named.values);
        let mut warn = |warning: &str| self.report.warn_of(name, warning);
        for (what, is_custom, custom, misfit, kind) in [
            ("keys", custom_keys, custom_key_order, order_check.width_faults.integer_key, key_order),
            (
                "duplicates",
                custom_values,
                custom_value_order,
                order_check.width_faults.integer_value,
                value_order,
            ),
        ] {
            if misfit {
                *kind = OrderKind::Reversed;
                warn(&format!(
                    "its integer {what} are not all of 4 or of 8 bytes, so they are in reversed order now"
                ));
            }
            if is_custom && !custom.is_set() {
                *custom = foreign_order();
                warn(&format!(
                    "its {what} are in a custom order (or damaged); that order is kept under the name \
                     `{FOREIGN_ORDER}`, and searching needs its comparator"
                ));
            }
        }
        if order_check.width_faults.fixed_width {
            *fixed_width = false;
            warn("a key has duplicates of two widths, so it is no longer marked as of fixed width");
        }
        idle_flags_warning(tree.flags).into_iter().for_each(warn);
        Ok(record)
    }
}
