//! The writable map takes the pages of deferred commits, and nothing else.

use std::fs;
use std::sync::Mutex;

use mdbx_store::codec::Bytes;
use mdbx_store::{Access, Durability, Env, Multi, Options, Order, Result, TableDef};

use crate::meter::Meter;
use crate::scratch;

const VALUES: TableDef<u64, Bytes> = TableDef::new("values");
const KEYS: u64 = 300;

/// Values in a leaf, of one page and of several.
fn value(key: u64, round: u8) -> Vec<u8> {
    vec![round; [50, 4096, 10_000][key as usize % 3]]
}

fn rewrite(env: &Env, round: u8, durability: Durability) {
    for key in 0..KEYS {
        let mut txn = env.write().unwrap();
        txn.set_durability(durability);
        txn.table_mut(VALUES).unwrap().put(key, &value(key, round)).unwrap();
        txn.commit().unwrap();
    }
}

fn assert_holds(txn: &mdbx_store::ReadTxn, round: u8) {
    let table = txn.table(VALUES).unwrap();
    (0..KEYS).for_each(|key| assert_eq!(table.get(key).unwrap(), Some(&value(key, round)[..])));
    assert!(txn.check().unwrap().is_clean());
}

#[test]
fn only_deferred_commits_of_an_opener_that_asked_go_without_write_calls() {
    for (write_map, durability, is_mapped) in [
        (true, Durability::Deferred, true),
        (true, Durability::Synced, false),
        (false, Durability::Deferred, false),
    ] {
        let dir = scratch();
        let (env, meter) = Meter::open(Options::new().write_map(write_map), dir.path());
        (0..4).for_each(|round| rewrite(&env, round, durability));
        let calls = meter.measure(|| rewrite(&env, 4, durability));
        assert!(if is_mapped { calls.writes < KEYS / 10 } else { calls.writes >= 2 * KEYS }, "{calls:?}");
        assert_holds(&env.read().unwrap(), 4);
    }
}

#[test]
fn mapped_commits_reach_other_openers_and_the_file_and_spare_old_snapshots() -> Result<()> {
    let (dir, left) = (scratch(), scratch());
    let (env, _) = Meter::open(Options::new().write_map(true), dir.path());
    let other = Env::open(dir.path())?;
    rewrite(&env, 1, Durability::Deferred);
    let old = other.read()?;
    (2..6).for_each(|round| rewrite(&env, round, Durability::Deferred));
    assert_holds(&old, 1);
    assert_holds(&other.read()?, 5);

    // The data file alone, as a killed process would leave it.
    fs::copy(env.data_path(), left.path().join("data.mdb"))?;
    let recovered = Env::open(left.path())?;
    assert_eq!(
        recovered.recovery().map(|found| (found.rolled_back_from(), found.damaged_slots())),
        Some((None, 0))
    );
    assert_holds(&recovered.read()?, 5);
    Ok(())
}

fn rights_of(bytes: &[u8]) -> String {
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let rights = maps.lines().find_map(|line| {
        let (range, rest) = line.split_once(' ')?;
        let (start, end) = range.split_once('-')?;
        let number = |hex| usize::from_str_radix(hex, 16).unwrap();
        (number(start)..number(end)).contains(&bytes.as_ptr().addr()).then(|| rest[..4].to_owned())
    });
    rights.unwrap()
}

#[test]
fn borrowed_values_stay_in_read_only_memory() -> Result<()> {
    let dir = scratch();
    let (env, _) = Meter::open(Options::new().write_map(true), dir.path());
    rewrite(&env, 1, Durability::Deferred);
    assert_eq!(rights_of(env.read()?.table(VALUES)?.get(0)?.unwrap()), "r--s");
    let mut txn = env.write()?;
    let table = txn.table(VALUES)?;
    assert_eq!(rights_of(table.get(0)?.unwrap()), "r--s");
    assert_eq!(rights_of(table.cursor()?.seek(3)?.unwrap().1), "r--s");
    assert_eq!(txn.table_mut(VALUES)?.update(3, |old, _| Ok(rights_of(old.unwrap())))?, "r--s");
    Ok(())
}

#[test]
fn a_comparator_gets_no_bytes_of_the_writable_map() -> Result<()> {
    static SEEN: Mutex<Vec<String>> = Mutex::new(Vec::new());
    const WATCHED: Order = Order::custom("watched", &|a, b| {
        SEEN.lock().unwrap().extend([a, b].map(rights_of));
        a.cmp(b)
    });
    const KEYED: TableDef<u64, u64> = TableDef::new("keyed").key_order(WATCHED);
    const DUPLICATES: TableDef<u64, u64, Multi> = TableDef::new("duplicates").value_order(WATCHED);
    let dir = scratch();
    let (env, _) = Meter::open(Options::new().write_map(true), dir.path());
    for number in [1, 3, 2] {
        env.batch(|txn| txn.table_mut(KEYED)?.put(number, 0))?;
        env.batch(|txn| txn.table_mut(DUPLICATES)?.insert(0, number))?;
    }
    let seen = SEEN.lock().unwrap();
    assert!(seen.contains(&"r--s".to_owned()) && !seen.contains(&"rw-s".to_owned()), "{seen:?}");
    Ok(())
}

#[test]
fn both_maps_of_a_grown_file_follow_the_access_that_was_chosen() -> Result<()> {
    for (access, is_random) in [(Access::Random, true), (Access::Sequential, false)] {
        let dir = scratch();
        let env = Options::new().write_map(true).access(access).open(dir.path())?;
        env.batch(|txn| txn.table_mut(VALUES)?.put(0, &vec![0; 1 << 20]))?;
        let _txn = env.write()?;
        let (smaps, path) = (fs::read_to_string("/proc/self/smaps")?, env.data_path().canonicalize()?);
        let flags = smaps
            .split(path.to_str().unwrap())
            .skip(1)
            .map(|after| after.lines().find(|line| line.starts_with("VmFlags")).unwrap());
        let flags = Vec::from_iter(flags);
        assert!(flags.iter().any(|flags| flags.contains(" wr")), "{flags:?}");
        assert!(flags.iter().all(|flags| flags.contains(" rr") == is_random), "{flags:?}");
    }
    Ok(())
}

/// A delete that misses its key changes nothing, so only the search can notice.
#[test]
fn a_search_through_the_writable_map_verifies_its_pages() -> Result<()> {
    const NAMES: TableDef<Bytes, Bytes> = TableDef::new("names");
    let dir = scratch();
    Env::open(dir.path())?.batch(|txn| txn.table_mut(NAMES)?.put(b"MARKMARK", b""))?;
    let mut bytes = fs::read(dir.path().join("data.mdb"))?;
    let at = bytes.windows(8).position(|bytes| bytes == b"MARKMARK").unwrap();
    bytes[at + 7] ^= 1;
    fs::write(dir.path().join("data.mdb"), bytes)?;
    let env = Options::new().write_map(true).open(dir.path())?;
    let error = env.write()?.table_mut(NAMES)?.delete(b"MARKMARK").unwrap_err();
    assert!(error.to_string().contains("checksum"), "{error}");
    Ok(())
}

#[test]
fn a_flush_larger_than_a_cache_goes_through_the_map_whole() -> Result<()> {
    let dir = scratch();
    let (env, meter) = Meter::open(Options::new().write_map(true), dir.path());
    let value = |key: u64, round: u8| [&key.to_le_bytes()[..], &[round; 100]].concat();
    let rewrite_all = |round| {
        let mut txn = env.write().unwrap();
        txn.set_durability(Durability::Deferred);
        let mut table = txn.table_mut(VALUES).unwrap();
        (0..12_000).for_each(|key| table.put(key, &value(key, round)).unwrap());
        txn.commit().unwrap();
    };
    (0..3).for_each(rewrite_all);
    let calls = meter.measure(|| rewrite_all(3));
    assert!(calls.writes < 4, "{calls:?}");

    let other = Env::open(dir.path())?.read()?;
    assert!(other.check()?.is_clean());
    let entries = other.table(VALUES)?.iter()?.map(|entry| entry.map(|(key, value)| (key, value.to_vec())));
    assert!(entries.map(Result::unwrap).eq((0..12_000).map(|key| (key, value(key, 3)))));
    Ok(())
}

#[test]
fn free_pages_that_the_opener_has_not_met_go_by_calls() -> Result<()> {
    let dir = scratch();
    let fill = |env: &Env, value: &[u8]| {
        let mut txn = env.write().unwrap();
        txn.set_durability(Durability::Deferred);
        txn.table_mut(VALUES).unwrap().put(0, value).unwrap();
        txn.commit().unwrap();
    };
    let env = Env::open(dir.path())?;
    [&[1; 40_000][..], &[], &[]].into_iter().for_each(|value| fill(&env, value));
    env.close()?;
    let (env, meter) = Meter::open(Options::new().write_map(true), dir.path());
    fill(&env, &[]);
    let pages = env.info()?.pages();
    let calls = meter.measure(|| fill(&env, &[2; 10_000]));
    assert!(calls.writes > 0 && env.info()?.pages() == pages, "{calls:?}");
    Ok(())
}
