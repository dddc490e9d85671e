//! Holds mdbx-store's measurements against the best of LMDB and libmdbx, and against the targets.

use serde::Serialize;

use super::results::{Cells, Measurement, Results};
use crate::catalog::{self, Row};
use crate::engines::{Engine, Role};

#[derive(Serialize)]
pub struct Verdict {
    pub row: &'static str,
    pub engine: Engine,
    /// How many times as fast as the fastest reference.
    pub speed: Option<f64>,
    /// How many times as fast as the fastest peer whose file survives a power loss.
    pub over_best: Option<f64>,
    /// The fastest of all peers, if it is faster than we are, and by how many times.
    pub winner: Option<(Engine, f64)>,
    /// As a fraction of the smallest reference.
    pub size: Option<f64>,
    /// How many times as fast as the best reference at each percentile.
    pub latency: Option<[f64; 3]>,
    pub target: String,
    /// The parts of the target that were missed; `None` without a target or a reference.
    pub missed: Option<Vec<&'static str>>,
}

/// A writer that keeps to its rate still misses it by a little.
const PACING: f64 = 0.99;

/// The least that LMDB or libmdbx has of some quantity, without a writable map.
pub fn best(cells: &Cells, quantity: impl Fn(&Measurement) -> Option<f64>) -> Option<f64> {
    let references =
        cells.iter().filter(|(peer, _)| peer.role() == Role::Reference && !peer.writes_through_map());
    references.filter_map(|(_, cell)| quantity(cell)).min_by(f64::total_cmp)
}

/// The peer that has least of some quantity, apart from LMDB and libmdbx.
pub fn best_other(
    cells: &Cells,
    quantity: impl Fn(&Measurement) -> Option<f64>,
) -> Option<(Engine, &Measurement, f64)> {
    let others = cells.iter().filter(|(peer, _)| peer.role() == Role::Further);
    others.filter_map(|(&peer, cell)| Some((peer, cell, quantity(cell)?))).min_by(|a, b| a.2.total_cmp(&b.2))
}

impl Verdict {
    /// One for each of our engines in each row, in the catalog's order.
    pub fn all(results: &Results) -> Vec<Verdict> {
        let mut verdicts = Vec::new();
        for row in catalog::rows() {
            let Some(cells) = results.rows.get(&row.id) else { continue };
            let subjects = cells.keys().filter(|engine| engine.role() == Role::Subject);
            verdicts.extend(subjects.map(|&engine| Verdict::of(row, results, engine)));
        }
        verdicts
    }

    fn of(row: &'static Row, results: &Results, engine: Engine) -> Verdict {
        let cells = &results.rows[&row.id];
        let cell = &cells[&engine];
        let bytes = |cell: &Measurement| cell.size.map(|size| size as f64);
        let speed = best(cells, |cell| Some(cell.median)).map(|best| best / cell.median);
        let size = bytes(cell).zip(best(cells, bytes)).map(|(ours, best)| ours / best);
        let at = |rank: usize| Some(best(cells, |cell| Some(cell.latency?[rank]))? / cell.latency?[rank]);
        let latency = at(0).zip(at(1)).zip(at(2)).map(|((p50, p99), p999)| [p50, p99, p999]);
        let per_write = |cell: &Measurement| cell.writer_rate.map(f64::recip);
        let writer = best(cells, per_write).zip(per_write(cell)).map(|(best, ours)| best / ours);

        // The quickest peers allow only one process, so their threads stand in for processes.
        let contest = if row.needs_processes { results.rows.get(catalog::THREADS_ROW) } else { Some(cells) };
        let peers = contest.into_iter().flat_map(|contest| contest.iter().chain(cells));
        let peers = peers.filter(|(engine, _)| engine.role() != Role::Subject);
        let safe = peers.clone().filter(|(peer, _)| !peer.writes_through_map());
        let over_best = safe.map(|(_, peer)| peer.median / cell.median).min_by(f64::total_cmp);
        let leads = peers.map(|(&peer, theirs)| (peer, cell.median / theirs.median));
        let winner = leads.max_by(|a, b| a.1.total_cmp(&b.1)).filter(|&(_, lead)| lead > 1.0);

        let target = row.target_of(engine);
        let checks = [
            ("speed", target.over_best.map(|least| over_best.map(|speed| speed >= least))),
            ("latency", target.tail.map(|most| latency.map(|ratios| ratios[2] * most >= 1.0))),
            ("speed", target.speed.map(|least| speed.map(|speed| speed >= least))),
            ("writer", target.writer.then(|| writer.map(|rate| rate >= PACING))),
            ("size", target.size.map(|most| size.map(|size| size <= most))),
            (
                "latency",
                target.latency.then(|| latency.map(|ratios| ratios.iter().all(|ratio| *ratio >= 1.0))),
            ),
        ];
        let asked: Option<Vec<_>> =
            checks.into_iter().filter_map(|(part, check)| Some(check?.map(|met| (part, met)))).collect();
        let missed = asked
            .filter(|asked| !asked.is_empty())
            .map(|asked| asked.into_iter().filter_map(|(part, met)| (!met).then_some(part)).collect());
        Verdict {
            row: &row.id,
            engine,
            speed,
            over_best,
            winner,
            size,
            latency,
            target: target.to_string(),
            missed,
        }
    }

    pub fn label(&self) -> String {
        match self.engine {
            Engine::OursTimer => format!("{}, default timer", self.row),
            Engine::OursNoWal => format!("{}, no WAL", self.row),
            Engine::OursCapi => format!("{}, through lmdb.h", self.row),
            _ => self.row.to_owned(),
        }
    }

    pub fn outcome(&self) -> String {
        match self.missed.as_deref() {
            None => String::new(),
            Some([]) => "yes".to_owned(),
            Some(parts) => format!("no: {}", parts.join(", ")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn outcome(row: &str, cells: &[(Engine, f64, u64)]) -> String {
        let cell = |&(engine, time, size): &(Engine, f64, u64)| {
            let latency = Some([1.0, 1.0, time]);
            (
                engine,
                Measurement {
                    size: Some(size),
                    latency,
                    writer_rate: Some(size as f64),
                    ..Measurement::of(vec![time])
                },
            )
        };
        let rows = [(row.to_owned(), cells.iter().map(cell).collect())].into();
        Verdict::all(&Results { rows, ..Results::default() })[0].outcome()
    }

    #[test]
    fn each_part_of_a_target_is_held_against_the_better_reference() {
        use Engine::*;
        let series = |time, size| {
            outcome(
                "series-plain/write",
                &[
                    (Ours, time, size),
                    (LmdbWritemap, 1.0, 1),
                    (Lmdb, 120.0, 900),
                    (Mdbx, 400.0, 100),
                    (Redb, 1.0, 1),
                ],
            )
        };
        assert_eq!(series(100.0, 80), "yes");
        assert_eq!(series(101.0, 80), "no: speed");
        assert_eq!(series(100.0, 81), "no: size");
        assert_eq!(outcome("mixed/1", &[(Ours, 3.0, 1), (Lmdb, 2.0, 1)]), "yes");
        assert_eq!(outcome("mixed/1", &[(Ours, 5.0, 1), (Lmdb, 2.0, 1)]), "no: latency");
        assert_eq!(outcome("mixed/0", &[(Ours, 3.0, 1), (Lmdb, 2.0, 1)]), "no: latency");
        assert_eq!(outcome("durable/1", &[(Ours, 1.0, 1), (Lmdb, 2.0, 1), (Redb, 1.3, 1)]), "yes");
        assert_eq!(outcome("durable/1", &[(Ours, 1.0, 1), (Lmdb, 2.0, 1), (Redb, 1.2, 1)]), "no: speed");
        assert_eq!(outcome("series/write", &[(Ours, 1.0, 1), (Redb, 9.0, 9)]), "");
        assert_eq!(outcome("readwhilewriting", &[(Ours, 1.0, 100), (Lmdb, 2.5, 100)]), "yes");
        assert_eq!(
            outcome("readwhilewriting", &[(Ours, 1.0, 90), (Lmdb, 2.5, 100), (Mdbx, 3.0, 1)]),
            "no: writer"
        );
    }

    #[test]
    fn processes_are_held_against_the_threads_of_the_best_peer() {
        use Engine::*;
        let cells =
            |times: [(Engine, f64); 2]| times.map(|(e, time)| (e, Measurement::of(vec![time]))).into();
        let mut results = Results::default();
        results.rows.insert("sustained/processes".to_owned(), cells([(Ours, 4.0), (Lmdb, 8.0)]));
        assert_eq!(Verdict::all(&results)[0].over_best, None);
        results.rows.insert(catalog::THREADS_ROW.to_owned(), cells([(Lmdb, 9.0), (Leveldb, 1.0)]));
        let verdict = &Verdict::all(&results)[0];
        assert_eq!(
            (verdict.speed, verdict.over_best, verdict.winner),
            (Some(2.0), Some(0.25), Some((Leveldb, 4.0)))
        );
    }

    #[test]
    fn a_writable_map_is_no_part_of_a_target() {
        use Engine::*;
        let beside = |leveldb| {
            outcome(
                "fillrandom",
                &[(Ours, 2.0, 1), (Lmdb, 5.0, 1), (LmdbWritemap, 1.0, 1), (Leveldb, leveldb, 1)],
            )
        };
        assert_eq!([beside(1.7), beside(1.5)], ["yes", "no: speed"]);
    }

    #[test]
    fn the_c_library_has_targets_of_its_own() {
        use Engine::*;
        let through_c = |row| outcome(row, &[(OursCapi, 2.0, 9), (Lmdb, 5.0, 1), (Lmdb1, 2.0, 1)]);
        assert_eq!([through_c("fillrandom"), through_c("readrandom/small")], ["yes", "no: speed"]);
    }
}
