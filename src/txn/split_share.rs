//! A table's share of memory in a split that is far past its write budget.

/// Idle tables of a split can use up its budget, and nobody may flush them. A busy table would then flush after every change,
/// so it is granted some memory of its own. See `OpenTable::flush_in_split`.
#[derive(Default)]
pub struct Share {
    /// The bytes that the table has written in small flushes during this split.
    pub flushed: u64,
    /// The bytes of dirty pages that it may keep in any case.
    pub granted: Option<u64>,
}
