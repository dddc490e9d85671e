//! The part of the freelist that rides in the meta slot, so that a small commit writes no freelist page.

use super::extent::{self, Extent};
use crate::error::{Error, Result};
use crate::page::{CommitId, Meta, SLOT_SIZE, put_varint, take_varint};

pub const MAX_RESERVE: usize = 96;
const MAX_GROUPS: usize = 24;
const MAX_GROUP_EXTENTS: usize = 64;

// An extent takes at most 12 bytes, and the start of a group 16.
const _: () =
    assert!(Meta::FIXED_LEN + 1 + (MAX_RESERVE + MAX_GROUP_EXTENTS) * 12 + MAX_GROUPS * 16 <= SLOT_SIZE);

/// Pages that one commit retired and that the same pins can see.
#[derive(Clone, Debug)]
pub struct Group {
    pub floor: CommitId,
    pub retired_at: CommitId,
    pub extents: Vec<Extent>,
}

impl Group {
    /// `pins` are ascending.
    pub fn is_free(floor: CommitId, retired_at: CommitId, pins: &[u64]) -> bool {
        pins.get(pins.partition_point(|&pin| pin <= floor.0)).is_none_or(|&pin| pin >= retired_at.0)
    }

    /// Joins groups that the same pins hold. A later pin is at or past them all, so that stays true.
    pub(super) fn join_alike(groups: &mut Vec<Group>, pins: &[u64]) {
        let pins_below = |group: &Group| pins.partition_point(|&pin| pin < group.retired_at.0);
        groups.sort_unstable_by_key(|group| (group.floor, group.retired_at));
        groups.dedup_by(|later, kept| {
            let is_alike = later.floor == kept.floor && pins_below(later) == pins_below(kept);
            if is_alike {
                kept.retired_at = later.retired_at;
                kept.extents.append(&mut later.extents);
                extent::coalesce(&mut kept.extents);
            }
            is_alike
        });
    }

    pub(super) fn fit_inline(groups: &[Group]) -> bool {
        groups.len() <= MAX_GROUPS
            && groups.iter().map(|group| group.extents.len()).sum::<usize>() <= MAX_GROUP_EXTENTS
    }
}

#[derive(Default)]
pub struct Inline {
    /// Pages that no pin can see.
    pub reserve: Vec<Extent>,
    pub groups: Vec<Group>,
}

impl Inline {
    pub fn of(meta: &Meta) -> Result<Inline> {
        Inline::decode(meta)
            .ok_or_else(|| Error::damaged(0, "the meta record's list of free pages is malformed"))
    }

    fn decode(meta: &Meta) -> Option<Inline> {
        let (bytes, pages) = (&mut &meta.free_inline[..], meta.identity.page_size.first_page()..meta.end);
        let mut inline = Inline::default();
        if !bytes.is_empty() {
            inline.reserve = extent::decode(bytes, &pages)?;
        }
        while !bytes.is_empty() {
            let (floor, retired_at) = (CommitId(take_varint(bytes)?), CommitId(take_varint(bytes)?));
            inline.groups.push(Group { floor, retired_at, extents: extent::decode(bytes, &pages)? });
            if floor.max(retired_at) > meta.id {
                return None;
            }
        }
        Some(inline)
    }

    pub(super) fn encode(reserve: &[Extent], groups: &[Group], out: &mut Vec<u8>) {
        out.clear();
        extent::encode(reserve, out);
        for group in groups {
            put_varint(out, group.floor.0);
            put_varint(out, group.retired_at.0);
            extent::encode(&group.extents, out);
        }
    }
}
