//! Files that were left with a WAL of packed records. Those in `log-2/` are never regenerated, nor does `write` change.

use std::cmp::Ordering;
use std::collections::BTreeSet;
use std::fs;

use mdbx_store::codec::{Bytes, Str};
use mdbx_store::raw::{self, WalPolicy};
use mdbx_store::{Durability, Env, ErrorKind, Multi, Options, Order, Result, TableDef, Txn, WriteTxn};
use tempfile::TempDir;

use crate::making::LiveWal;
use crate::{assert_sound, content, stored};

const DESCENDING: Order = Order::custom("descending", &descending);
const ROUND: TableDef<(), Str> = TableDef::new("round");
const KEYS: TableDef<Bytes, Bytes> = TableDef::new("keys").key_order(DESCENDING);
const SETS: TableDef<u8, Bytes, Multi> = TableDef::new("sets").value_order(DESCENDING);

/// The last round that is in the checkpoint, that is written back, that is synced, and that was made.
const CHECKPOINT: u32 = 44;
const WRITTEN_BACK: u32 = 56;
const SYNCED: u32 = 74;
const LAST: u32 = 79;

const RING: usize = 128 << 10;
const RECEIPT: usize = 4 * 4096 - 16;

fn descending(a: &[u8], b: &[u8]) -> Ordering {
    b.cmp(a)
}

/// Scattered, and so long that many fall between two leaves.
fn item(round: u32) -> Vec<u8> {
    vec![(round * 37 % 101) as u8; 300]
}

fn label(round: u32) -> String {
    format!("logged round {round:03}")
}

/// It also overwrites and removes in the custom orders, and fills a value in place.
fn write(txn: &mut WriteTxn<'_>, round: u32) -> Result<()> {
    txn.table_mut(ROUND)?.put((), &label(round))?;
    txn.table_mut(KEYS)?.put(&item(round), b"new")?;
    txn.table_mut(SETS)?.put(round as u8 % 2, &item(round))?;
    match round % 8 {
        3 => txn.table_mut(KEYS)?.put(&item(round - 3), b"replaced"),
        5 => txn.table_mut(KEYS)?.put_with(&item(round - 3), 6, |room| room.copy_from_slice(b"filled")),
        7 => txn.table_mut(SETS)?.delete_value(0, &item(round - 3)).map(drop),
        _ => Ok(()),
    }
}

fn verify(txn: &Txn, last: u32) -> Result<()> {
    assert_eq!(txn.table(ROUND)?.get(())?, Some(&*label(last)));
    let (keys, sets) = (txn.table(KEYS)?, txn.table(SETS)?);
    let mut members = [BTreeSet::new(), BTreeSet::new()];
    for round in 0..=last {
        let later = Some((round + 3) % 8).filter(|_| round + 3 <= last);
        let value = match later {
            Some(3) => "replaced",
            Some(5) => "filled",
            _ => "new",
        };
        assert_eq!(keys.get(&item(round))?, Some(value.as_bytes()));
        if later != Some(7) {
            members[round as usize % 2].insert(item(round));
        }
    }
    let all = keys.iter()?.map(|entry| Ok(entry?.0)).collect::<Result<Vec<_>>>()?;
    assert!(all.len() == last as usize + 1 && all.is_sorted_by(|a, b| a > b));
    for (key, members) in (0..).zip(members) {
        assert!(sets.values(key, ..)?.collect::<Result<Vec<_>>>()?.into_iter().eq(members.iter().rev()));
        for member in &members {
            assert_eq!(sets.values(key, &member[..]..)?.next().transpose()?, Some(&member[..]));
        }
    }
    Ok(())
}

fn fixture(name: &str) -> Result<Vec<u8>> {
    Ok(fs::read(stored("../log-2").join(name))?)
}

fn in_scratch(file: &[u8]) -> Result<TempDir> {
    let dir = tempfile::tempdir()?;
    fs::write(dir.path().join("data.mdb"), file)?;
    Ok(dir)
}

fn word(file: &[u8], at: usize) -> usize {
    u64::from_le_bytes(*file[at..].first_chunk().unwrap()) as usize
}

fn ring(file: &[u8]) -> std::ops::Range<usize> {
    word(file, 316) * 4096..word(file, 316) * 4096 + RING
}

fn damage_record(file: &mut [u8], round: u32) {
    let (ring, label) = (ring(file), label(round));
    let at = file[ring.clone()].windows(label.len()).position(|bytes| bytes == label.as_bytes());
    file[ring.start + at.unwrap()] = 0;
}

fn assert_recovers(file: &[u8], base: u32, last: u32) -> Result<()> {
    let dir = in_scratch(file)?;
    for read_only in [true, false] {
        assert!(fs::read(dir.path().join("data.mdb"))? == file, "reading changed the file");
        let env = Options::new().read_only(read_only).open(&dir)?;
        let recovery = env.recovery().unwrap();
        assert_eq!(recovery.commit_id(), u64::from(last) + 2);
        assert_eq!(recovery.replayed_commits(), u64::from(last - base));
        verify(&*env.read()?, last)?;
        content::verify_basics(&env)?;
        assert_sound(&env)?;
    }
    let env = Env::open(&dir)?;
    assert_eq!((env.recovery(), env.info()?.log_pages()), (None, 0));
    env.batch(|txn| write(txn, last + 1))?;
    verify(&*env.read()?, last + 1)
}

#[test]
fn packed_records_are_replayed_by_readers_and_writers() -> Result<()> {
    assert_recovers(&fixture("killed.mdb")?, WRITTEN_BACK, LAST)?;
    assert_recovers(&fixture("replay.mdb")?, CHECKPOINT, LAST)?;
    assert_recovers(&fixture("torn.mdb")?, CHECKPOINT, SYNCED + 1)
}

#[test]
fn a_later_header_or_the_receipt_tells_damage_from_a_torn_end() -> Result<()> {
    let is_refused = |file: &[u8]| -> Result<bool> {
        Ok(Env::open(&in_scratch(file)?)
            .is_err_and(|error| matches!(error.kind(), ErrorKind::Damaged { .. })))
    };
    let mut file = fixture("replay.mdb")?;
    damage_record(&mut file, SYNCED);
    file[RECEIPT..][..16].fill(0);
    assert!(is_refused(&file)?);

    let mut file = fixture("synced.mdb")?;
    assert_recovers(&file, CHECKPOINT, SYNCED)?;
    damage_record(&mut file, SYNCED);
    assert!(is_refused(&file)?);
    file[RECEIPT..][..16].fill(0);
    assert_recovers(&file, CHECKPOINT, SYNCED - 1)
}

#[test]
fn the_records_share_blocks_and_go_round_the_end_of_the_ring() -> Result<()> {
    let file = fixture("replay.mdb")?;
    let (ring, mut position) = (file[ring(&file)].repeat(2), word(&file, 340) % RING);
    let (mut packed, mut sealed) = (0, 0);
    assert_eq!((file[20], word(&file, 324) * 4096), (0b110, RING));
    for id in CHECKPOINT as usize + 3..=LAST as usize + 2 {
        if word(&ring, position) == 0 {
            (position, sealed) = (position.next_multiple_of(4096), sealed + 1);
        }
        assert_eq!(word(&ring, position + 16), id);
        packed += usize::from(position % 4096 > 0);
        position = (position + 40 + word(&ring, position + 24) as u32 as usize).next_multiple_of(8);
    }
    assert!(packed > 20 && sealed > 4 && position > RING);
    Ok(())
}

#[test]
#[ignore = "fails rather than replace a file"]
fn make_the_files() -> Result<()> {
    let policy = WalPolicy { cache_from: 0, ..LiveWal::policy(RING as u64) };
    let live = LiveWal::create("../log-2", Options::new().wal_policy(policy).sync_interval(None))?;
    let env = &live.env;
    // Since the checkpoint, only the records and the receipt reached the disk.
    let after_power_loss = |mut file: Vec<u8>| {
        let now = live.read()?;
        for part in [ring(&file), RECEIPT..RECEIPT + 16] {
            file[part.clone()].copy_from_slice(&now[part]);
        }
        Ok::<_, mdbx_store::Error>(file)
    };
    let mut at_checkpoint = Vec::new();
    for round in 0..=LAST {
        let mut txn = env.write()?;
        // The first take a block each, to get near the end of the ring. Then each synced commit seals a group of five.
        if round > 20 && round % 5 != 4 || round > SYNCED {
            txn.set_durability(Durability::Deferred);
        }
        write(&mut txn, round)?;
        txn.commit()?;
        match round {
            CHECKPOINT => at_checkpoint = raw::checkpoint(env).and_then(|()| live.read())?,
            WRITTEN_BACK => raw::write_back(env)?,
            SYNCED => live.keep("synced.mdb", &after_power_loss(at_checkpoint.clone())?)?,
            _ => {}
        }
    }
    live.keep("killed.mdb", &live.read()?)?;
    let mut file = after_power_loss(at_checkpoint)?;
    live.keep("replay.mdb", &file)?;
    // Whole records follow it, but none says that it was synced.
    damage_record(&mut file, SYNCED + 2);
    live.keep("torn.mdb", &file)
}
