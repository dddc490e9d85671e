//! The tables that a run prints: Markdown with aligned columns.

use super::results::{Cells, Measurement, Results};
use super::units::{bytes, ratio, time};
use super::verdict::{Verdict, best};
use crate::catalog::Row;

const TIME_BOXED: &str = "† Cut short: the figure covers only the first part of the job.\n";

/// Lays out a header and its lines. A column with nothing in it is left out.
pub fn table(header: Vec<&str>, lines: Vec<Vec<String>>) -> String {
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

pub fn spread(cell: &Measurement) -> String {
    if cell.samples.len() > 1 { format!("{:.0}%", cell.spread * 100.0) } else { String::new() }
}

fn written(cell: &Measurement) -> Option<[String; 2]> {
    let counts = cell.written.map(|written| [written.by_calls, written.to_disk])?;
    let each = counts.map(|count| count as f64 / cell.operations as f64);
    // Below a byte an operation, it is the harness's own messages.
    each.iter().any(|count| *count >= 1.0).then(|| each.map(bytes))
}

pub fn measured<'a>(results: &'a Results, rows: &'a [Row]) -> impl Iterator<Item = (&'a Row, &'a Cells)> {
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
            line.push(cell.writer_rate.map(|rate| format!("{rate:.0}")).unwrap_or_default());
            line.push(cell.note.clone().unwrap_or_default());
            lines.push(line);
        }
    }
    let header = "Row,Engine,Median,Spread,Ratio,p50,p99,p99.9,Size,Written/op,To disk/op,Writes/s,Note";
    table(header.split(',').collect(), lines)
}

/// Our figures beside the targets.
pub fn summary(results: &Results) -> String {
    let verdicts = Verdict::all(results);
    let line = |verdict: &Verdict| {
        let ours = &results.rows[verdict.row][&verdict.engine];
        vec![
            verdict.label(),
            median(ours),
            spread(ours),
            verdict.speed.map(ratio).unwrap_or_default(),
            verdict.over_best.map(ratio).unwrap_or_default(),
            verdict.size.map(|size| format!("{size:.2}")).unwrap_or_default(),
            verdict.target.clone(),
            verdict.outcome(),
            verdict.winner.map(|(peer, _)| peer.title()).unwrap_or_default().to_owned(),
        ]
    };
    let header = "Row,Median,Spread,Over LMDB,Over best,Size,Target,Met,Faster peer";
    let text = table(header.split(',').collect(), verdicts.iter().map(line).collect());
    let judged = Vec::from_iter(verdicts.into_iter().filter_map(|verdict| verdict.missed));
    let met = judged.iter().filter(|missed| missed.is_empty()).count();
    if judged.is_empty() { text } else { format!("{text}Targets met: {met} of {}.\n", judged.len()) }
}
