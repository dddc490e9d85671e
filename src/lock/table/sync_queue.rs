//! Where commits sleep while a leader syncs the WAL, so that each is woken once.
//!
//! Syncs are made in *rounds*, which use two gates in turn. A commit that the running sync covers sleeps at that round's gate,
//! and any other at the next round's. A leader that has ended wakes all at its own gate, and one at the other, who leads next.
//!
//! A waiter notes a gate's value, asks to be woken, and then looks whether the round is still running. A leader ends the round and
//! then looks who has asked. So either the waiter does not sleep, or its gate changes.

use super::Word;
use super::atomic::AtomicU64;

#[derive(Clone, Copy)]
pub struct Gate<'t> {
    signal: Word<'t>,
    is_asked: Word<'t>,
}

impl<'t> Gate<'t> {
    /// The word to sleep on.
    pub fn word(self) -> &'t AtomicU64 {
        self.signal.0
    }

    /// `wake_all` is called if anyone may be sleeping here.
    #[inline]
    pub fn open(self, wake_all: impl FnOnce(&AtomicU64)) {
        if self.is_asked.get() != 0 && self.is_asked.take() != 0 {
            self.signal.add(1);
            wake_all(self.word());
        }
    }

    /// Has one of the sleepers look again. If that one does not lead, it must [open](Self::open) the gate or find another leader.
    #[inline]
    pub fn call_one(self, wake_one: impl FnOnce(&AtomicU64)) {
        if self.is_asked.get() != 0 {
            self.signal.add(1);
            wake_one(self.word());
        }
    }
}

pub struct SyncQueue<'t> {
    round: Word<'t>,
    gates: [Gate<'t>; 2],
}

impl<'t> SyncQueue<'t> {
    #[inline]
    pub(super) fn new([round, even, even_is_asked, odd, odd_is_asked]: [Word<'t>; 5]) -> Self {
        let gates =
            [Gate { signal: even, is_asked: even_is_asked }, Gate { signal: odd, is_asked: odd_is_asked }];
        SyncQueue { round, gates }
    }

    /// Returns a gate and the value to sleep on, unless the round has ended or the caller `need_not_wait` by then.
    pub fn listen(
        &self,
        is_covered: impl FnOnce() -> bool,
        need_not_wait: impl FnOnce() -> bool,
    ) -> Option<(Gate<'t>, u64)> {
        let round = self.round.get();
        let gate = self.gates[(round as usize & 1) ^ usize::from(!is_covered())];
        let value = gate.signal.get();
        gate.is_asked.set(1);
        (!need_not_wait() && self.round.get() == round).then_some((gate, value))
    }

    /// Comes just before the leader stops leading. Returns the gates of this round and of the next, for it to serve afterwards.
    #[inline]
    pub fn end_round(&self) -> [Gate<'t>; 2] {
        let own = self.round.add(1) as usize & 1;
        [self.gates[own], self.gates[own ^ 1]]
    }
}
