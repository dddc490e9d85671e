//! The results as tables. They are Markdown with aligned columns, so they also read well in a terminal.

use std::collections::BTreeSet;

use super::results::{Cells, Measurement, Results};
use super::units::{bytes, ratio, time};
use super::verdict::{Verdict, best};
use crate::catalog::{self, Row};
use crate::engines::{Engine, Role};

const TIME_BOXED: &str = "† Stopped by a time box: the figure covers only the first part of the job.\n";

/// Lays out a header and its lines. A column with nothing in it is left out.
fn table(header: Vec<&str>, lines: Vec<Vec<String>>) -> String {
    if lines.is_empty() {
        return String::new();
    }
    let widest = |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let used = (0..header.len()).filter(|&column| widest(column) > 0);
    let columns =
        Vec::from_iter(used.map(|column| (column, widest(column).max(header[column].len()).max(3))));
    let line = |cell: &dyn Fn(usize, usize) -> String| {
        let padded = columns.iter().map(|&(column, width)| match column {
            0 => format!("| {:<width$} ", cell(column, width)),
            _ => format!("| {:>width$} ", cell(column, width)),
        });
        padded.collect::<String>() + "|\n"
    };
    let mut text = line(&|column, _| header[column].to_owned());
    text += &line(&|column, width| "-".repeat(width - 1) + if column == 0 { "-" } else { ":" });
    text.extend(lines.iter().map(|cells| line(&|column, _| cells[column].clone())));
    if text.contains('†') {
        text = text + "\n" + TIME_BOXED;
    }
    text + "\n"
}

fn median(cell: &Measurement) -> String {
    time(cell.median) + if cell.time_boxed { "†" } else { "" }
}

fn spread(cell: &Measurement) -> String {
    if cell.samples.len() > 1 { format!("{:.0}%", cell.spread * 100.0) } else { String::new() }
}

fn written(cell: &Measurement) -> Option<[String; 2]> {
    let counts = cell.written.map(|written| [written.by_calls, written.to_disk])?;
    let each = counts.map(|count| count as f64 / cell.operations as f64);
    // Below a byte an operation, it is the harness's own messages.
    each.iter().any(|count| *count >= 1.0).then(|| each.map(bytes))
}

fn measured<'a>(results: &'a Results, rows: &'a [Row]) -> impl Iterator<Item = (&'a Row, &'a Cells)> {
    rows.iter().filter_map(|row| Some((row, results.rows.get(&row.id)?)))
}

/// Everything that was measured in these rows, a line for each engine.
pub fn details(results: &Results, rows: &[Row]) -> String {
    let mut lines = Vec::new();
    for (row, cells) in measured(results, rows) {
        for (place, (engine, cell)) in cells.iter().enumerate() {
            let name = if place == 0 { row.id.clone() } else { String::new() };
            let speed = best(cells, |cell| Some(cell.median)).map(|best| ratio(best / cell.median));
            let mut line =
                vec![name, engine.to_string(), median(cell), spread(cell), speed.unwrap_or_default()];
            line.extend(cell.latency.map(|latency| latency.map(time)).unwrap_or_default());
            line.push(cell.size.map(|size| bytes(size as f64)).unwrap_or_default());
            line.extend(written(cell).unwrap_or_default());
            line.push(cell.note.clone().unwrap_or_default());
            lines.push(line);
        }
    }
    let header = "Row,Engine,Median,Spread,Ratio,p50,p99,p99.9,Size,Written/op,To disk/op,Note";
    table(header.split(',').collect(), lines)
}

fn peers(results: &Results) -> Vec<Engine> {
    let engines: BTreeSet<_> = results.rows.values().flat_map(Cells::keys).copied().collect();
    engines.into_iter().filter(|engine| engine.role() != Role::Subject).collect()
}

/// A table with a line for each verdict and a column for each engine, then the columns of `more`.
fn by_engine<const N: usize>(
    results: &Results,
    show: impl Fn(&Measurement) -> Option<String>,
    titles: [&str; N],
    more: impl Fn(&Verdict, &Cells) -> Option<[String; N]>,
) -> String {
    let peers = peers(results);
    let mut header = vec!["Row", Engine::Ours.title()];
    header.extend(peers.iter().map(|engine| engine.title()).chain(titles));
    let line = |verdict: &Verdict| {
        let cells = &results.rows[verdict.row];
        let mut line = vec![verdict.label(), show(&cells[&verdict.engine])?];
        line.extend(peers.iter().map(|engine| cells.get(engine).and_then(&show).unwrap_or_default()));
        line.extend(more(verdict, cells)?);
        Some(line)
    };
    table(header, Verdict::all(results).iter().filter_map(line).collect())
}

/// Median times beside the targets.
pub fn summary(results: &Results) -> String {
    let titles = ["Spread", "Ratio", "Over best", "Size", "Target", "Met", "Faster peer"];
    let text = by_engine(
        results,
        |cell| Some(median(cell)),
        titles,
        |verdict, cells| {
            let ours = &cells[&verdict.engine];
            let faster = cells
                .iter()
                .filter(|(engine, cell)| engine.role() != Role::Subject && cell.median < ours.median);
            let fastest = faster.min_by(|a, b| a.1.median.total_cmp(&b.1.median));
            Some([
                spread(ours),
                verdict.speed.map(ratio).unwrap_or_default(),
                verdict.over_best.map(ratio).unwrap_or_default(),
                verdict.size.map(|size| format!("{size:.2}")).unwrap_or_default(),
                verdict.target.clone(),
                verdict.outcome(),
                fastest.map(|(engine, _)| engine.title().to_owned()).unwrap_or_default(),
            ])
        },
    );
    let judged = Vec::from_iter(Verdict::all(results).into_iter().filter_map(|verdict| verdict.missed));
    let met = judged.iter().filter(|missed| missed.is_empty()).count();
    if judged.is_empty() { text } else { format!("{text}Targets met: {met} of {}.\n", judged.len()) }
}

/// All the tables for the documentation, with the commands, versions and hardware.
pub fn markdown(results: &Results) -> String {
    let mut text = String::new();
    for run in &results.runs {
        text += &format!("- `{}` on {}\n", run.command, run.machine);
    }
    let libraries = results.versions.iter().filter(|(engine, _)| {
        use Engine::*;
        !matches!(engine, OursTimer | OursWritemap | OursCapi | LmdbWritemap | MdbxWritemap)
    });
    let versions = Vec::from_iter(libraries.map(|(engine, version)| format!("{} {version}", engine.title())));
    text += &format!("- {}\n\n", versions.join(", "));

    let has_target = |verdict: &Verdict, _: &Cells| (!verdict.target.is_empty()).then_some([]);
    let sections = [
        ("Time per operation", summary(results) + "\n"),
        (
            "Latency: p50, p99, p99.9",
            by_engine(results, |cell| Some(cell.latency?.map(time).join(", ")), [], |_, _| Some([])),
        ),
        ("Size on disk", by_engine(results, |cell| Some(bytes(cell.size? as f64)), [], |_, _| Some([]))),
        (
            "Bytes written per operation: by write calls, to the disk",
            by_engine(results, |cell| Some(written(cell)?.join(", ")), [], has_target),
        ),
        ("Conditions", by_engine(results, |cell| cell.note.clone(), [], has_target)),
    ];
    if Verdict::all(results).is_empty() {
        return text + &details(results, catalog::rows());
    }
    for (title, body) in sections.into_iter().filter(|(_, body)| !body.is_empty()) {
        text += &format!("### {title}\n\n{body}");
    }
    text.trim_end().to_owned() + "\n"
}
