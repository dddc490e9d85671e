//! The part of the freelist that is stored in the meta page, so that a small commit writes no freelist page.

use super::Group;
use super::extent::{self, Extent};
use super::pool::{Pool, State};
use crate::error::{Error, Result};
use crate::page::{CommitId, META_PAGE_SIZE, Meta, PageNo, put_varint, take_varint};

/// The most available extents that the meta page lists.
pub const MAX_RESERVE: usize = 96;
/// Pages that were set aside for the freelist tree and not needed. They join a reserve that may be full.
pub const MAX_LEFT_OVER: usize = 32;
pub const MAX_GROUPS: usize = 24;
pub const MAX_GROUP_EXTENTS: usize = 64;
/// The snapshot tree lies in no more extents.
pub const MAX_SNAPSHOT_EXTENTS: usize = 67;

// An extent takes at most 12 bytes, and the start of a group 16. Two more extents may have been the WAL, and others the snapshot tree.
const _: () = assert!(
    Meta::FIXED_LEN
        + 1
        + (MAX_RESERVE + MAX_LEFT_OVER + 2 + MAX_SNAPSHOT_EXTENTS + MAX_GROUP_EXTENTS) * 12
        + MAX_GROUPS * 16
        <= META_PAGE_SIZE
);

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

    /// Removes the WAL from a meta record, and lists its pages as available. The commit's id and data stay the same.
    pub fn release_wal(meta: &mut Meta) -> Result<()> {
        let Some(wal) = meta.wal else { return Ok(()) };
        Inline::add_free(meta, &[Extent { start: wal.start, len: wal.pages }]).map(|()| meta.wal = None)
    }

    /// Adds up to two extents of a WAL, or those of the snapshot tree, to a record's available pages.
    pub fn add_free(meta: &mut Meta, extents: &[Extent]) -> Result<()> {
        let (Inline { mut reserve, groups }, mut free_inline) = (Inline::of(meta)?, Vec::new());
        reserve.extend(extents);
        extent::coalesce(&mut reserve)?;
        Inline::encode(&reserve, &groups, &mut free_inline);
        if Meta::FIXED_LEN + free_inline.len() > META_PAGE_SIZE {
            return Err(Error::damaged(0, "the meta record's list of free pages is too long"));
        }
        meta.free_pages += extents.iter().map(|extent| extent.len).sum::<u64>();
        meta.free_inline = free_inline;
        Ok(())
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

    fn encode(reserve: &[Extent], groups: &[Group], out: &mut Vec<u8>) {
        out.clear();
        extent::encode(reserve, out);
        append_groups(groups, out);
    }
}

/// Encodes the inline freelist for one commit after another. The pool is encoded again only if it has changed.
#[derive(Default)]
pub(super) struct Encoder {
    /// The pool that was encoded last, and the length of its bytes.
    last: Option<(State, usize)>,
}

impl Encoder {
    /// `out` holds what the last call left there.
    #[inline]
    pub fn encode(&mut self, pool: &Pool, groups: &[Group], out: &mut Vec<u8>) {
        match self.last {
            Some((state, len)) if state == pool.state() => out.truncate(len),
            _ => Inline::encode(pool.extents(), &[], out),
        }
        debug_assert_eq!(extent::decode(&mut &out[..], &(PageNo(0)..PageNo::LIMIT)).unwrap(), pool.extents());
        self.last = Some((pool.state(), out.len()));
        append_groups(groups, out);
    }
}

fn append_groups(groups: &[Group], out: &mut Vec<u8>) {
    for group in groups {
        put_varint(out, group.floor.0);
        put_varint(out, group.retired_at.0);
        extent::encode(&group.extents, out);
    }
}
