//! Reading several runs as one, through a tournament tree.

use super::record::{RecordOrder, Visit};
use super::spill::{Run, SpillFile};
use crate::error::Result;

/// Gives `visit` the records of all `runs` in order. Of equal records, that of the earlier run comes first.
/// If the merge `is_last`, the runs cannot be read again, even after a failure.
pub fn merge(
    file: &SpillFile,
    runs: &[Run],
    order: RecordOrder,
    is_last: bool,
    visit: &mut Visit<'_>,
) -> Result<()> {
    let mut readers = runs.iter().map(|&run| file.read_run(run, is_last)).collect::<Result<Vec<_>>>()?;
    // Node `n` holds the number of the run that wins among its children, `2n` and `2n + 1`. The leaves are the runs.
    let mut winners = Vec::from_iter((0..runs.len()).chain(0..runs.len()));
    let mut changed = Vec::from_iter((1..runs.len()).rev());
    loop {
        for node in changed.drain(..) {
            let (left, right) = (winners[2 * node], winners[2 * node + 1]);
            let is_left_first = match (readers[left].record(), readers[right].record()) {
                (Some(a), Some(b)) => order.compare(a, b).then(left.cmp(&right)).is_lt(),
                (a, _) => a.is_some(),
            };
            winners[node] = if is_left_first { left } else { right };
        }
        let Some(record) = readers[winners[1]].record() else { return Ok(()) };
        visit(record)?;
        readers[winners[1]].advance()?;
        let leaf = runs.len() + winners[1];
        changed.extend((1..=leaf.ilog2()).map(|height| leaf >> height));
    }
}
