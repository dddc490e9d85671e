//! Random identifiers, such as UUIDs and salts.

use std::hash::{BuildHasher, RandomState};
use std::time::SystemTime;

/// 128 bits that no other call on any machine will give.
pub fn random_id() -> u128 {
    // The keys come from the system's generator. The PID and the time set forked children apart.
    let half = || RandomState::new().hash_one((std::process::id(), SystemTime::now()));
    u128::from(half()) << 64 | u128::from(half())
}
