//! The rows that the chart and the first table of `docs/performance.md` show.

use super::page::{self, TIME_COLUMNS};
use super::results::Results;
use super::tables;
use super::verdict::Verdict;
use crate::engines::Engine;

/// Each with a title for a reader who does not know the rows' names.
const ROWS: [(&str, &str); 18] = [
    ("readrandom/small", "Gets among 100,000 records"),
    ("readrandom/large", "Gets among 10M records"),
    ("readmany/large", "The same, 64 at a time"),
    ("readwhilewriting", "Gets beside a writer"),
    ("scan/first", "The first scan"),
    ("scan/repeated", "A later scan"),
    ("open", "Open, get, close"),
    ("sustained/1", "Synced, 1 put a commit"),
    ("sustained/20", "Synced, 20 puts"),
    ("sustained/1000", "Synced, 1,000 puts"),
    ("sustained/tenfold", "The same, in ten times the data"),
    ("sustained/threads", "Synced, from 32 threads"),
    ("overwrite/400", "Unsynced, 1 put a commit"),
    ("fillseq", "Unsynced inserts, sorted"),
    ("fillrandom", "Unsynced inserts, random"),
    ("series/write", "Unsynced time series"),
    ("mixed/10", "8 threads, a tenth writes"),
    ("unsorted/load", "A bulk load, unsorted"),
];

pub fn includes(verdict: &Verdict) -> bool {
    verdict.engine == Engine::Ours && ROWS.iter().any(|(row, _)| *row == verdict.row)
}

/// The titles and verdicts of those that were measured.
pub fn verdicts(results: &Results) -> Vec<(&'static str, Verdict)> {
    let find = |row| Verdict::all(results).into_iter().find(|found| includes(found) && found.row == row);
    ROWS.into_iter().filter_map(|(row, title)| Some((title, find(row)?))).collect()
}

pub fn table(results: &Results) -> String {
    let line =
        |(title, verdict): (&str, _)| [vec![title.to_owned()], page::time_line(results, &verdict)].concat();
    let header = [&["Work"], &TIME_COLUMNS[..]].concat();
    tables::table(header, verdicts(results).into_iter().map(line).collect()) + &page::conditions(results)
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_is_in_the_catalog() {
        assert!(super::ROWS.iter().all(|(row, _)| crate::catalog::position(row).is_some()));
    }
}
