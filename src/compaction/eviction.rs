//! Making a hole for overflow values that fit nowhere lower: the region of the file with the most free pages is emptied.

use std::sync::Arc;

use super::stage::{RELEASE, Stage, slack};
use super::sweep::Sweep;
use super::sweep_limit::SweepLimit;
use crate::admin::freelist;
use crate::collections::sort_ranges;
use crate::error::Result;
use crate::page::PageNo;
use crate::space::Extent;
use crate::store::Connection;
use crate::tree::SweepTarget;
use crate::txn::Snapshot;

/// Returns the stages that make a hole where there is least to move away. The file may grow by that much meanwhile.
pub fn plan(connection: &Arc<Connection>, longest_stuck: u64, limit: SweepLimit) -> Result<Vec<Stage>> {
    let snapshot = Snapshot::new(connection)?;
    let len = (snapshot.meta().end.0 / 8).max(longest_stuck + 2 * slack(snapshot.meta()));
    let region = freest_region(&snapshot, len);
    snapshot.remove_holder();
    let Some(region) = region? else { return Ok(Vec::new()) };
    let evict = |target| Stage::Evict(Sweep::evicting(target, limit), region);
    let range = region.start..region.end();
    Ok(vec![
        evict(SweepTarget::ValuesIn(range.clone())),
        evict(SweepTarget::PagesIn(range)),
        Stage::AwaitReaders(None),
        RELEASE,
    ])
}

/// The `len` adjacent pages that have the most free ones among them, and the lowest such.
fn freest_region(snapshot: &Snapshot, len: u64) -> Result<Option<Extent>> {
    let list = freelist(snapshot.meta(), snapshot.pages())?;
    let mut runs = Vec::from_iter(list.groups().iter().flat_map(|group| group.runs().iter().cloned()));
    sort_ranges(&mut runs);
    let (mut best, mut past, mut free) = (None::<(u64, u64)>, 0, 0);
    for first in &runs {
        while let Some(run) = runs.get(past).filter(|run| run.start < first.start + len) {
            (past, free) = (past + 1, free + run.end - run.start);
        }
        let inside = free.saturating_sub(runs[past - 1].end.saturating_sub(first.start + len));
        best = best.filter(|(most, _)| *most >= inside).or(Some((inside, first.start)));
        free -= first.end - first.start;
    }
    // The file's growth must not be part of it.
    Ok(best.map(|(_, start)| Extent { start: PageNo(start), len: len.min(snapshot.meta().end.0 - start) }))
}
