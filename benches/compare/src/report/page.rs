//! The tables of `docs/performance.md`, which set mdbx-store beside the best LMDB and the best other peer. They show no targets.

use std::collections::BTreeSet;

use super::headline;
use super::results::{Measurement, Results};
use super::tables::{measured, spread, table};
use super::units::{bytes, ratio, time};
use super::verdict::{Verdict, best, best_other};
use crate::catalog::{self, Dataset, Row};
use crate::engines::{Engine, Role};

pub const TIME_COLUMNS: [&str; 8] =
    ["Row", "mdbx-store", "Spread", "LMDB", "Over LMDB", "Through lmdb.h", "Best other peer", "Over it"];

/// Something that a measurement has, and of which less is better.
#[derive(Clone, Copy)]
pub struct Quantity {
    pub title: &'static str,
    pub is_shown: fn(&Row) -> bool,
    pub of: fn(&Measurement) -> Option<f64>,
    unit: fn(f64) -> String,
}

impl Quantity {
    pub const TIME: Quantity = Quantity {
        title: "Time per operation",
        is_shown: |row| !is_churn(row),
        of: |cell| Some(cell.median),
        unit: time,
    };
    pub const TAIL: Quantity = Quantity {
        title: "The p99.9 of a call",
        is_shown: |row| row.matches("sustained") || row.matches("mixed"),
        of: |cell| Some(cell.latency?[2]),
        unit: time,
    };
    pub const WRITER: Quantity = Quantity {
        title: "Commits a second beside the readers",
        is_shown: |_| true,
        of: |cell| cell.writer_rate.map(f64::recip),
        unit: |seconds| format!("{:.0}", seconds.recip()),
    };
    pub const SIZE: Quantity = Quantity {
        title: "Size on disk",
        is_shown: |row| row.shows_size && !is_churn(row),
        of: |cell| Some(cell.size? as f64),
        unit: bytes,
    };

    pub fn show(self, cell: &Measurement) -> Option<String> {
        Some((self.unit)((self.of)(cell)?) + if cell.time_boxed { "†" } else { "" })
    }

    /// The figures of mdbx-store, of the best LMDB, and of the best other peer after its name.
    fn figures(self, results: &Results, verdict: &Verdict) -> Option<[String; 3]> {
        let cells = &results.rows[verdict.row];
        let least = best(cells, self.of);
        let lmdb =
            cells.iter().find(|(peer, cell)| peer.role() == Role::Reference && (self.of)(cell) == least);
        let other = best_other(cells, self.of)
            .and_then(|(peer, cell, _)| Some(format!("{}, {}", peer.title(), self.show(cell)?)));
        let lmdb = lmdb.and_then(|(_, cell)| self.show(cell));
        Some([self.show(&cells[&verdict.engine])?, lmdb.unwrap_or_default(), other.unwrap_or_default()])
    }

    fn section(self, results: &Results) -> String {
        let line =
            |verdict: &Verdict| Some([&[label(verdict)], &self.figures(results, verdict)?[..]].concat());
        let lines = verdicts(results, self.is_shown).iter().filter_map(line).collect();
        titled("###", self.title, &table(vec!["Row", "mdbx-store", "LMDB", "Best other peer"], lines))
    }
}

/// All but the [headline].
pub fn tables(results: &Results) -> String {
    let mut timed = verdicts(results, Quantity::TIME.is_shown);
    timed.retain(|verdict| !headline::includes(verdict));
    let times = table(TIME_COLUMNS.into(), timed.iter().map(|verdict| time_line(results, verdict)).collect());
    titled("###", Quantity::TIME.title, &times)
        + &[Quantity::TAIL, Quantity::WRITER, Quantity::SIZE]
            .map(|quantity| quantity.section(results))
            .concat()
        + &titled("###", "Size under churn", &churn(results))
}

pub fn titled(level: &str, title: &str, body: &str) -> String {
    if body.is_empty() { String::new() } else { format!("{level} {title}\n\n{body}") }
}

pub fn conditions(results: &Results) -> String {
    let runs = results.runs.iter().map(|run| format!("{}; scale {}", run.machine, run.scale));
    let libraries = results.versions.iter().filter(|&(&engine, _)| {
        !engine.writes_through_map() && (engine == Engine::Ours || engine.role() != Role::Subject)
    });
    let versions = libraries.map(|(engine, version)| match engine {
        Engine::Lmdb1 => format!("{} (which calls itself {version})", engine.title()),
        _ => format!("{} {version}", engine.title()),
    });
    let mut text = String::from_iter(BTreeSet::from_iter(runs).into_iter().map(|run| format!("- {run}\n")));
    text += &format!("- {}\n", Vec::from_iter(versions).join(", "));
    let capped = measured(results, catalog::rows()).filter(|(row, _)| row.dataset == Dataset::BeyondMemory);
    let methods = BTreeSet::from_iter(
        capped.flat_map(|(_, cells)| cells.values()).filter_map(|cell| cell.note.as_deref()),
    );
    if !methods.is_empty() {
        text += &format!("- `beyond-memory` ran with a {}\n", Vec::from_iter(methods).join(" or a "));
    }
    text
}

fn is_churn(row: &Row) -> bool {
    matches!(row.dataset, Dataset::Churn(_))
}

/// The verdicts of the Rust interface in the rows that `wanted` picks.
fn verdicts(results: &Results, wanted: impl Fn(&Row) -> bool) -> Vec<Verdict> {
    let mut verdicts = Verdict::all(results);
    verdicts.retain(|verdict| {
        verdict.engine != Engine::OursCapi
            && catalog::rows().iter().any(|row| row.id == verdict.row && wanted(row))
    });
    verdicts
}

fn label(verdict: &Verdict) -> String {
    verdict.label().replacen(verdict.row, &format!("`{}`", verdict.row), 1)
}

/// How many times as fast as the best other peer it is.
pub fn over_other(results: &Results, verdict: &Verdict) -> Option<(Engine, f64)> {
    let cells = &results.rows[verdict.row];
    best_other(cells, Quantity::TIME.of).map(|(peer, _, time)| (peer, time / cells[&verdict.engine].median))
}

/// The cells under [`TIME_COLUMNS`].
pub fn time_line(results: &Results, verdict: &Verdict) -> Vec<String> {
    let cells = &results.rows[verdict.row];
    let [ours, lmdb, other] = Quantity::TIME.figures(results, verdict).unwrap_or_default();
    let through_c = cells.get(&Engine::OursCapi).filter(|_| verdict.engine == Engine::Ours);
    let through_c = through_c.zip(best(cells, Quantity::TIME.of)).map(|(cell, lmdb)| lmdb / cell.median);
    let [over_lmdb, through_c, over_other] =
        [verdict.speed, through_c, over_other(results, verdict).map(|(_, speed)| speed)]
            .map(|speed| speed.map(ratio).unwrap_or_default());
    vec![label(verdict), ours, spread(&cells[&verdict.engine]), lmdb, over_lmdb, through_c, other, over_other]
}

fn churn(results: &Results) -> String {
    let line = |verdict: &Verdict| {
        let quarters = |engine| results.rows[verdict.row].get(&engine)?.note.clone();
        Some(vec![
            label(verdict),
            quarters(Engine::Ours)?,
            quarters(Engine::Lmdb)?,
            format!("{:.2}", verdict.size?),
        ])
    };
    let header =
        vec!["Row", "mdbx-store, in each quarter", "LMDB, in each quarter", "Of LMDB's, in the last"];
    table(header, verdicts(results, is_churn).iter().filter_map(line).collect())
}
