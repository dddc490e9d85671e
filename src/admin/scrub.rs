//! A scrub's proof that no branch holds a deleted key.
//!
//! A sweep beside other writers can miss separators: a renamed table moves behind it, and in a custom order deletes
//! shift the entries under it. So one snapshot is searched for obsolete separators, and another sweep replaces those.
//! Each further search keeps only what the one before found, so that keys deleted meanwhile add no work. Each further
//! sweep takes longer steps, so that even a writer who dodges every one meets a sweep that is a single transaction.

use std::sync::Arc;

use crate::error::Result;
use crate::page::{CommitId, Fill};
use crate::store::{Connection, Role, trees};
use crate::tree::{ObsoleteSeparators, Quarry, Tree};
use crate::txn::{Ration, Snapshot, Sweep};

/// Returns the sweep that replaces what `last` has missed, or `None` if it missed nothing. It takes no lock.
pub fn sweep_after(connection: &Arc<Connection>, last: &Sweep) -> Result<Option<Sweep>> {
    let Quarry::OldSeparators(among) = &last.quarry else { unreachable!("a scrub made the sweep") };
    let snapshot = Snapshot::new(connection)?;
    let (obsolete, ration) = (search(&snapshot, among.as_deref()), Ration::of(snapshot.meta(), Fill::FULL));
    snapshot.remove_holder();
    let Some(obsolete) = Some(obsolete?).filter(|obsolete| !obsolete.is_empty()) else { return Ok(None) };
    let mut sweep = Sweep::new(Quarry::OldSeparators(Some(Arc::new(obsolete))), ration);
    if among.is_some() {
        sweep.haste = last.haste.saturating_mul(4);
    }
    Ok(Some(sweep))
}

fn search(snapshot: &Snapshot, among: Option<&ObsoleteSeparators>) -> Result<ObsoleteSeparators> {
    let mut obsolete = ObsoleteSeparators::default();
    for tree in trees(snapshot.meta(), snapshot.pages(), CommitId(0)) {
        let (role, record) = tree?;
        let mut add = || obsolete.add_from(&Tree::table(snapshot.pages(), &record), among);
        match role {
            Role::Table(name) => add().map_err(|error| error.in_table(Some(name)))?,
            Role::Main | Role::Catalog => add()?,
            Role::Freelist => {}
        }
    }
    Ok(obsolete)
}
