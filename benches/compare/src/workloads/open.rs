//! `open`: opens a store read-only, gets one value and closes it, as a data loader does for each sample.

use anyhow::Result;

use super::crowd;
use crate::engines::Store;
use crate::harness::Session;
use crate::records::{Dice, Records, Tally, decimal_key};

const ROW: &str = "open";

pub fn run<S: Store>(session: &mut Session, store: S, records: Records) -> Result<()> {
    if !session.wants(ROW) {
        return Ok(());
    }
    session.turn(ROW)?;
    // An opener that may write empties the engine's log, which a read-only one would replay each time.
    session.close(session.reopen(store)?)?;
    session.settings.read_only = true;
    let (dir, settings) = (session.store_dir(), &session.settings);
    let measurement = session.repeated(ROW, |sample, meter| {
        crowd::sample(meter, 1, session.duration(0.15), |member| {
            let mut dice = Dice::new(sample);
            member.time_each(|| {
                let (index, mut tally) = (dice.below(records.count), Tally::default());
                S::open_and_get(&dir, settings, &decimal_key(index), |value| tally.see(value))?;
                tally.must_be(records.tally([index]))
            })
        })
    })?;
    session.report(ROW, measurement)
}
