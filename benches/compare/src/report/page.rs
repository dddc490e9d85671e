//! The tables of `docs/performance.md`. They show no targets.

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::results::{Cells, Measurement, Results};
use super::tables::{measured, median, spread, table};
use super::units::{bytes, ratio, time};
use super::verdict::Verdict;
use crate::catalog::{self, Dataset, Row};
use crate::engines::{Engine, Role};

const START: &str = "<!-- compare report: start -->";
const END: &str = "<!-- compare report: end -->";

pub fn markdown(results: &Results) -> String {
    let sections = [
        ("Time per operation", times(results)),
        ("Tails and writers", tails_and_writers(results)),
        ("Size on disk", sizes(results)),
        ("Size under churn", churn(results)),
    ];
    let mut text = conditions(results);
    for (title, body) in sections.into_iter().filter(|(_, body)| !body.is_empty()) {
        text += &format!("### {title}\n\n{}", unpadded(&body));
    }
    text.trim_end().to_owned() + "\n"
}

/// Puts `tables` between the two marks in `page`.
pub fn replace_marked(page: &str, tables: &str) -> Result<String> {
    let (before, rest) = page.split_once(START).with_context(|| format!("it has no line {START}"))?;
    let (_, after) = rest.split_once(END).with_context(|| format!("no line {END} follows {START}"))?;
    Ok(format!("{before}{START}\n\n{tables}\n{END}{after}"))
}

/// Aligned, the lines would be several screens wide.
fn unpadded(text: &str) -> String {
    text.lines().map(|line| Vec::from_iter(line.split_whitespace()).join(" ") + "\n").collect()
}

fn conditions(results: &Results) -> String {
    let runs = results
        .runs
        .iter()
        .map(|run| format!("{}; scale {}, {} samples", run.machine, run.scale, run.repeats));
    let libraries = results.versions.iter().filter(|(engine, _)| {
        !engine.writes_through_map() && !matches!(engine, Engine::OursTimer | Engine::OursCapi)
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
    text + "\n"
}

fn peers(results: &Results) -> Vec<Engine> {
    let engines: BTreeSet<_> = results.rows.values().flat_map(Cells::keys).copied().collect();
    engines.into_iter().filter(|engine| engine.role() != Role::Subject).collect()
}

fn is_churn(row: &Row) -> bool {
    matches!(row.dataset, Dataset::Churn(_))
}

/// The verdicts of the Rust interface in the rows that `wanted` picks.
pub fn lines(results: &Results, wanted: impl Fn(&Row) -> bool) -> Vec<Verdict> {
    let mut verdicts = Verdict::all(results);
    verdicts.retain(|verdict| {
        verdict.engine != Engine::OursCapi
            && catalog::rows().iter().any(|row| row.id == verdict.row && wanted(row))
    });
    verdicts
}

/// A column for each peer. A peer's figure stands only in the line of our defaults.
fn peer_cells(
    results: &Results,
    verdict: &Verdict,
    show: impl Fn(&Measurement) -> Option<String>,
) -> Vec<String> {
    let cell = |peer: Engine| {
        results.rows[verdict.row].get(&peer).filter(|_| verdict.engine == Engine::Ours).and_then(&show)
    };
    peers(results).into_iter().map(|peer| cell(peer).unwrap_or_default()).collect()
}

fn header(results: &Results, first: &[&'static str]) -> Vec<&'static str> {
    first.iter().copied().chain(peers(results).into_iter().map(Engine::title)).collect()
}

fn times(results: &Results) -> String {
    let all = Verdict::all(results);
    let line = |verdict: &Verdict| {
        let ours = &results.rows[verdict.row][&verdict.engine];
        let through_c = all.iter().find(|other| {
            verdict.engine == Engine::Ours && other.row == verdict.row && other.engine == Engine::OursCapi
        });
        let mut line = vec![
            verdict.label(),
            median(ours),
            spread(ours),
            verdict.speed.map(ratio).unwrap_or_default(),
            through_c.and_then(|verdict| verdict.speed).map(ratio).unwrap_or_default(),
            verdict.winner.map(|(peer, lead)| format!("{}, {lead:.2}x", peer.title())).unwrap_or_default(),
        ];
        line.extend(peer_cells(results, verdict, |cell| Some(median(cell))));
        line
    };
    let first = ["Row", Engine::Ours.title(), "Spread", "Over LMDB", "Through lmdb.h", "Faster peer"];
    table(header(results, &first), lines(results, |row| !is_churn(row)).iter().map(line).collect())
}

/// What a mean time hides.
fn tails_and_writers(results: &Results) -> String {
    let section = |wanted: fn(&Row) -> bool, what: &str, show: fn(&Measurement) -> Option<String>| {
        let verdicts = lines(results, wanted).into_iter().filter(|verdict| verdict.engine == Engine::Ours);
        Vec::from_iter(verdicts.filter_map(|verdict| {
            let first =
                vec![format!("{}, {what}", verdict.row), show(&results.rows[verdict.row][&Engine::Ours])?];
            Some([first, peer_cells(results, &verdict, show)].concat())
        }))
    };
    let has_tail = |row: &Row| row.matches("durable/1") || row.matches("sustained/1") || row.matches("mixed");
    let tails = section(has_tail, "p99.9", |cell| Some(time(cell.latency?[2])));
    let writers = section(|_| true, "commits a second", |cell| Some(format!("{:.0}", cell.writer_rate?)));
    table(header(results, &["Row", Engine::Ours.title()]), [tails, writers].concat())
}

fn size(cell: &Measurement) -> Option<String> {
    Some(bytes(cell.size? as f64))
}

fn sizes(results: &Results) -> String {
    let verdicts = lines(results, |row| row.shows_size && !is_churn(row));
    let line = |verdict: &Verdict| {
        let ours = size(&results.rows[verdict.row][&verdict.engine])?;
        let fraction = verdict.size.map(|size| format!("{size:.2}")).unwrap_or_default();
        Some([vec![verdict.label(), ours, fraction], peer_cells(results, verdict, size)].concat())
    };
    table(
        header(results, &["After", Engine::Ours.title(), "Of LMDB's"]),
        verdicts.iter().filter_map(line).collect(),
    )
}

fn churn(results: &Results) -> String {
    let line = |verdict: &Verdict| {
        let quarters = |engine| results.rows[verdict.row].get(&engine)?.note.clone();
        Some(vec![
            verdict.label(),
            quarters(Engine::Ours)?,
            quarters(Engine::Lmdb)?,
            format!("{:.2}", verdict.size?),
        ])
    };
    let header =
        vec!["Row", "mdbx-store, in each quarter", "LMDB, in each quarter", "Of LMDB's, in the last"];
    table(header, lines(results, is_churn).iter().filter_map(line).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_its_ratios_and_its_winner_and_no_target() {
        use Engine::*;
        let times = [(Ours, 200.0), (OursCapi, 400.0), (Lmdb, 300.0), (LmdbWritemap, 100.0)];
        let cells = times.map(|(engine, time)| (engine, Measurement::of(vec![time]))).into();
        let text =
            markdown(&Results { rows: [("fillrandom".to_owned(), cells)].into(), ..Results::default() });
        assert!(text.contains(
            "| Row | mdbx-store | Over LMDB | Through lmdb.h | Faster peer | LMDB | LMDB WRITEMAP |"
        ));
        assert!(
            text.contains("| fillrandom | 200 ns | 1.50x | 0.75x | LMDB WRITEMAP, 2.00x | 300 ns | 100 ns |")
        );
    }

    #[test]
    fn only_the_marked_part_of_a_page_is_replaced() {
        let page = replace_marked(&format!("a\n{START}\nold\n{END}\nz\n"), "new\n").unwrap();
        assert_eq!(page, format!("a\n{START}\n\nnew\n\n{END}\nz\n"));
        assert!(replace_marked(&format!("{END}{START}"), "new\n").is_err());
    }
}
