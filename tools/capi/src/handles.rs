//! `MDB_dbi`: the numbers that stand for tables, shared by all transactions of an environment.
//!
//! As in LMDB, a new handle is private to the transactions that opened it, each of which has a [`Claim`] on it. It
//! becomes everyone's when one of them commits, and is closed if they all abort.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use mdbx_store::raw::ForkSafeMutex;
use mdbx_store::raw::{Comparators, Compare};

use crate::abi::{MDB_DBS_FULL, MDB_dbi};
use crate::code::{Code, INVALID_ARGUMENT, Result, require};

pub const FREELIST: MDB_dbi = 0;
pub const MAIN: MDB_dbi = 1;
const FIRST_NAMED: usize = 2;

#[derive(Clone, Default)]
pub struct Handle {
    pub name: Option<Arc<[u8]>>,
    pub comparators: Comparators,
}

/// Which of a table's two orders.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Keys,
    Values,
}

/// A transaction, together with the write transactions nested in it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Owner {
    id: u64,
    /// A nested read transaction may use the handles of this one too. For others it is their own id.
    parent: u64,
}

impl Owner {
    pub fn new(parent: Option<Owner>) -> Owner {
        static OWNERS: AtomicU64 = AtomicU64::new(0);
        let id = OWNERS.fetch_add(1, Ordering::Relaxed);
        Owner { id, parent: parent.map_or(id, |parent| parent.id) }
    }

    fn is_among(self, claims: &[Owner]) -> bool {
        claims.iter().any(|claim| claim.id == self.id || claim.id == self.parent)
    }
}

/// A transaction's share in a handle that no commit has made lasting yet.
pub struct Claim {
    dbi: MDB_dbi,
    serial: u64,
    owner: Owner,
    is_committing: bool,
}

#[derive(Default)]
struct Slot {
    handle: Handle,
    /// Tells it from earlier handles of the same number.
    serial: u64,
    /// The transactions that keep it open, and alone can use it. `None` once one of them has committed.
    claims: Option<Vec<Owner>>,
    /// One of them is committing, so that all can use it already.
    is_shared: bool,
}

pub struct Handles {
    slots: ForkSafeMutex<Vec<Option<Slot>>>,
    limit: usize,
    /// Changes when a handle is closed or changed, so that transactions can keep copies without a lock.
    version: AtomicU64,
}

impl Handles {
    pub fn new(named: usize) -> Handles {
        let slots = ForkSafeMutex::new(vec![None, Some(Slot::default())]);
        Handles { slots, limit: FIRST_NAMED + named, version: AtomicU64::new(0) }
    }

    #[inline]
    pub fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    fn note_change(&self) -> u64 {
        self.version.fetch_add(1, Ordering::Release) + 1
    }

    pub fn get(&self, dbi: MDB_dbi, owner: Owner) -> Result<Handle> {
        let slots = self.slots.lock();
        let slot = slots.get(dbi as usize).and_then(Option::as_ref).ok_or(INVALID_ARGUMENT)?;
        let is_usable = slot.is_shared || slot.claims.as_ref().is_none_or(|claims| owner.is_among(claims));
        require(is_usable, INVALID_ARGUMENT)?;
        Ok(slot.handle.clone())
    }

    /// Returns the name's handle, or a new one. A claim must be [settled](Self::settle).
    pub fn open(&self, name: &[u8], owner: Owner) -> Result<(MDB_dbi, Option<Claim>)> {
        let mut slots = self.slots.lock();
        let has_name = |slot: &Slot| slot.handle.name.as_deref() == Some(name);
        let known = slots.iter().position(|slot| slot.as_ref().is_some_and(has_name));
        let unused =
            || (FIRST_NAMED..slots.len()).find(|&index| slots[index].is_none()).unwrap_or(slots.len());
        let index = known.unwrap_or_else(unused);
        require(index < self.limit, Code(MDB_DBS_FULL))?;
        if index == slots.len() {
            slots.push(None);
        }
        let slot = slots[index].get_or_insert_with(|| Slot {
            handle: Handle { name: Some(name.into()), ..Handle::default() },
            serial: self.note_change(),
            claims: Some(Vec::new()),
            is_shared: false,
        });
        let dbi = index as MDB_dbi;
        let Some(claims) = slot.claims.as_mut().filter(|claims| !owner.is_among(claims)) else {
            return Ok((dbi, None));
        };
        claims.push(owner);
        Ok((dbi, Some(Claim { dbi, serial: slot.serial, owner, is_committing: false })))
    }

    /// Comes before a commit. The next writer begins while that waits for its sync, and may use the handle as in LMDB.
    pub fn share(&self, claim: &mut Claim) {
        claim.is_committing = true;
        let place = &mut self.slots.lock()[claim.dbi as usize];
        place.iter_mut().filter(|slot| slot.serial == claim.serial).for_each(|slot| slot.is_shared = true);
    }

    /// A commit makes the handle last. The last claim to end without one closes it.
    pub fn settle(&self, claim: Claim, is_committed: bool) {
        let place = &mut self.slots.lock()[claim.dbi as usize];
        let Some(slot) = place.as_mut().filter(|slot| slot.serial == claim.serial) else { return };
        if is_committed {
            slot.claims = None;
        } else if let Some(claims) = &mut slot.claims {
            slot.is_shared &= !claim.is_committing;
            claims.retain(|&owner| owner != claim.owner);
            if claims.is_empty() {
                *place = None;
            }
            self.note_change();
        }
    }

    pub fn close(&self, dbi: MDB_dbi) {
        if dbi > MAIN && self.slots.lock().get_mut(dbi as usize).and_then(Option::take).is_some() {
            self.note_change();
        }
    }

    /// Returns whether that changed anything.
    pub fn set_comparator(
        &self,
        dbi: MDB_dbi,
        side: Side,
        compare: Option<&'static Compare>,
    ) -> Result<bool> {
        let mut slots = self.slots.lock();
        let slot = slots.get_mut(dbi as usize).and_then(Option::as_mut).ok_or(INVALID_ARGUMENT)?;
        let Comparators { keys, values } = &mut slot.handle.comparators;
        let old = std::mem::replace(if side == Side::Keys { keys } else { values }, compare);
        let address = |compare: Option<&Compare>| compare.map(|compare| std::ptr::from_ref(compare).addr());
        let is_changed = address(old) != address(compare);
        if is_changed {
            self.note_change();
        }
        Ok(is_changed)
    }
}

/// What one transaction knows about each handle that it has used.
pub struct Cache<T> {
    pub owner: Owner,
    known: Vec<Option<(Handle, Option<T>)>>,
    version: u64,
}

impl<T> Cache<T> {
    pub fn new(owner: Owner) -> Cache<T> {
        Cache { owner, known: Vec::new(), version: 0 }
    }

    /// Locks only for a handle that is new to it, and calls `resolve` only if that has nothing to show.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn get(
        &mut self,
        handles: &Handles,
        dbi: MDB_dbi,
        resolve: impl FnOnce(&Handle) -> Result<T>,
    ) -> Result<(&Handle, &mut T)> {
        let index = dbi as usize;
        if self.version != handles.version() || !matches!(self.known.get(index), Some(Some((_, Some(_))))) {
            self.fill(handles, dbi, resolve)?;
        }
        match self.known.get_mut(index) {
            Some(Some((handle, Some(resolved)))) => Ok((handle, resolved)),
            _ => Err(INVALID_ARGUMENT),
        }
    }

    /// What it has resolved already.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn peek(&self, handles: &Handles, dbi: MDB_dbi) -> Option<&T> {
        let (_, resolved) = self.known.get(dbi as usize)?.as_ref()?;
        resolved.as_ref().filter(|_| self.version == handles.version())
    }

    #[inline(never)]
    fn fill(
        &mut self,
        handles: &Handles,
        dbi: MDB_dbi,
        resolve: impl FnOnce(&Handle) -> Result<T>,
    ) -> Result {
        let (index, version) = (dbi as usize, handles.version());
        if std::mem::replace(&mut self.version, version) != version {
            self.known.clear();
        }
        if !matches!(self.known.get(index), Some(Some(_))) {
            let handle = handles.get(dbi, self.owner)?;
            self.known.resize_with(self.known.len().max(index + 1), || None);
            self.known[index] = Some((handle, None));
        }
        if let Some((handle, resolved)) = &mut self.known[index] {
            *resolved = Some(resolve(handle)?);
        }
        Ok(())
    }

    /// Keeps the handles, and forgets what they were resolved to.
    pub fn unresolve(&mut self) {
        self.known.iter_mut().flatten().for_each(|(_, resolved)| *resolved = None);
    }
}
