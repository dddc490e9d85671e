//! Where a cursor is: unplaced, on an entry, or in a gap between entries.

use super::Path;
use super::dirty_pages::SHALLOW;
use crate::error::Result;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum State {
    #[default]
    Unplaced,
    /// In the gap before the path's entry.
    Before,
    On,
}

/// Where a cursor is, without its borrow of the tree.
#[derive(Clone, Default)]
pub struct Position {
    pub(super) path: Path,
    pub(super) state: State,
    /// Leaves passed since the last seek, forwards less backwards. It ends a walk through damaged links.
    pub(super) hops: i64,
    /// In a scan, the bytes from this leaf to the next in memory. It is only a hint.
    pub(super) to_next_leaf: isize,
}

impl Position {
    #[inline]
    pub fn is_placed(&self) -> bool {
        self.state != State::Unplaced
    }

    #[inline]
    pub fn is_on_entry(&self) -> bool {
        self.state == State::On
    }

    /// The path, for a change that will leave the cursor on the entry there, or else in the gap.
    #[inline]
    pub fn change<T>(&mut self, on_entry: bool, change: impl FnOnce(&mut Path) -> Result<T>) -> Result<T> {
        self.path.follows = true;
        let result = change(&mut self.path)?;
        (self.state, self.hops) = (if on_entry { State::On } else { State::Before }, 0);
        Ok(result)
    }

    /// Goes onto the entry at `path`, in a tree of this depth.
    #[cfg_attr(not(debug_assertions), inline(always))]
    pub fn go_to(&mut self, path: &Path, depth: u8) {
        // The first goes alone: a wide load of the step that has just been stored would wait for it.
        self.path.steps[0] = path.steps[0];
        self.path.steps[1..SHALLOW].copy_from_slice(&path.steps[1..SHALLOW]);
        if usize::from(depth) > SHALLOW {
            self.path.steps = path.steps;
        }
        self.path.place = path.place;
        (self.state, self.hops) = (State::On, 0);
    }

    /// Whether two placed positions in one tree are in the same leaf.
    pub fn is_in_leaf_of(&self, other: &Position) -> bool {
        let leaf =
            |position: &Position| (position.path.steps[0].page(), position.path.steps[0].dirty_index());
        leaf(self) == leaf(other)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::page::{Link, MAX_DEPTH};
    use crate::tree::path::Step;

    #[test]
    fn it_takes_every_step_of_a_path_of_any_depth() {
        let path = Path {
            steps: std::array::from_fn(|level| Step::new(&Link::dirty_page(level, 1), 1)),
            ..Path::default()
        };
        for depth in 1..=MAX_DEPTH {
            let mut position = Position::default();
            position.go_to(&path, depth as u8);
            assert!(position.path.steps[..depth] == path.steps[..depth], "{depth}");
        }
    }
}
