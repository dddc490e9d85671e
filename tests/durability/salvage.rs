//! A salvage finds what has no root, and never passes off as verified what is not.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use fastrand::Rng;
use mdbx_store::codec::Bytes;
use mdbx_store::dump::{DumpOptions, Encoding, Report};
use mdbx_store::{CopyOptions, Env, ErrorKind, Kind, Multi, Order, Result, TableDef, Unique, WriteTxn};

use crate::content::{Change, Content, noise};
use crate::crash::overwrite;
use crate::machine::META_PAGES_LEN;
use crate::recovery::PAGE;
use crate::scale::{scratch, seeds};
use crate::specimen::options;

type Work<'w> = &'w dyn Fn(&mut WriteTxn<'_>) -> Result<()>;

type Def<M = Unique> = TableDef<'static, Bytes, Bytes, M>;
type Pairs = Vec<(Vec<u8>, Vec<u8>)>;
/// The main table has the empty name.
type Tables = BTreeMap<String, Pairs>;

fn tables(env: &Env) -> Tables {
    let (mut text, mut tables) = (Vec::new(), Tables::new());
    let _ = env.read().unwrap().dump(&mut text, DumpOptions::new().all_tables()).unwrap();
    for section in String::from_utf8(text).unwrap().split_terminator("DATA=END\n") {
        let name = section.lines().find_map(|line| line.strip_prefix("database=")).unwrap_or_default();
        let items = section.lines().filter_map(|line| line.strip_prefix(' '));
        let items: Vec<_> = items.map(|item| Encoding::Hex.decode(item.as_bytes()).unwrap()).collect();
        tables.insert(name.into(), items.chunks(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect());
    }
    tables
}

/// The file after these commits, or its compacted copy, and what it holds.
fn make(page_size: usize, compact: bool, commits: &[Work<'_>]) -> (Vec<u8>, Tables) {
    let dir = scratch();
    let env = options(dir.path()).page_size(page_size).open(&dir).unwrap();
    commits.iter().for_each(|commit| env.batch(commit).unwrap());
    let (held, copy) = (tables(&env), dir.path().join("copy"));
    env.read().unwrap().copy_to(&copy, CopyOptions::new().compact(true).single_file(true)).unwrap();
    env.close().unwrap();
    (fs::read(if compact { copy } else { dir.path().join("data.mdb") }).unwrap(), held)
}

fn try_salvage(file: &[u8]) -> Result<(Tables, Report)> {
    let dir = scratch();
    let (from, to) = (dir.path().join("damaged"), dir.path().join("new"));
    overwrite(&from, file);
    let report = options(Path::new("")).salvage(&from, &to, |_| {}).inspect_err(|_| assert!(!to.exists()))?;
    let env = options(&to).open(&to).unwrap();
    let check = env.read().unwrap().check().unwrap();
    assert!(check.is_clean() && check.entries() == report.entries(), "{check:?}");
    assert!(fs::read(from).unwrap() == file);
    Ok((tables(&env), report))
}

fn salvage(file: &[u8]) -> (Tables, Report) {
    try_salvage(file).unwrap()
}

/// Long keys make a deep tree of few entries.
fn put<M: Kind>(
    txn: &mut WriteTxn<'_>,
    def: Def<M>,
    keys: impl IntoIterator<Item = u32>,
    byte: u8,
) -> Result<()> {
    keys.into_iter()
        .try_for_each(|key| txn.table_mut(def)?.put(format!("{key:0200}").as_bytes(), &[byte; 300]))
}

const ROWS: Def = Def::new("rows").whole_separators();

fn without_metas(mut file: Vec<u8>) -> Vec<u8> {
    file[..META_PAGES_LEN as usize].fill(0);
    file
}

#[test]
fn a_compacted_copy_that_lost_its_end_gives_all_its_entries() {
    let (file, held) =
        make(PAGE, true, &[&|txn| put(txn, ROWS, 0..1000, 1).and(put(txn, Def::<Unique>::main(), [7], 2))]);
    // The catalog and the root.
    let (found, report) = salvage(&file[..file.len() - 2 * PAGE]);
    assert_eq!(Vec::from_iter(found.keys()), ["", "salvaged-1"]);
    assert!(found[""] == held[""] && found["salvaged-1"] == held["rows"]);
    assert!(report.warnings().iter().any(|warning| warning.contains("1000 entries are in table salvaged-1")));

    // And the last branch, which alone verified its leaves.
    let (found, _) = salvage(&file[..file.len() - 3 * PAGE]);
    assert_eq!(Vec::from_iter(found.keys()), ["", "salvaged-1", "unverified-1"]);
    assert!([&found["salvaged-1"][..], &found["unverified-1"]].concat() == held["rows"]);
}

#[test]
fn without_meta_slots_the_page_size_and_the_newest_versions_are_found() {
    for page_size in [4096, 16384, 65536] {
        let both = |keys: std::ops::Range<u32>, byte| {
            move |txn: &mut WriteTxn<'_>| {
                put(txn, ROWS, keys.clone(), byte).and(put(txn, Def::<Unique>::main(), keys.clone(), byte))
            }
        };
        let large =
            |txn: &mut WriteTxn<'_>| txn.table_mut(Def::<Unique>::new("large"))?.put(b"k", &[5; 100_000]);
        let (file, held) =
            make(page_size, false, &[&both(0..400, 1), &large, &both(10..20, 2), &both(15..17, 3)]);
        let (found, _) = salvage(&without_metas(file));
        assert!(
            found["rows"] == held["rows"]
                && found["large"] == held["large"]
                && found["salvaged-1"] == held[""]
        );
        assert!(!found.contains_key("salvaged-2"));
    }
}

#[test]
fn named_snapshots_add_no_table_and_no_old_entry() {
    let fill = |txn: &mut WriteTxn<'_>| put(txn, ROWS, 0..300, 1);
    let replace = |txn: &mut WriteTxn<'_>| txn.create_snapshot("old").and(put(txn, ROWS, 100..400, 2));
    let restore = |txn: &mut WriteTxn<'_>| {
        txn.create_snapshot("undone").and(txn.restore_snapshot("old")).and(put(txn, ROWS, 0..9, 3))
    };
    // The list is one leaf, several, or a leaf of overflow values.
    for count in [0, 40, 300] {
        let name = |txn: &mut WriteTxn<'_>| {
            (0..count).try_for_each(|n| txn.create_snapshot(&format!("{n:200}")).map(drop))?;
            put(txn, ROWS, [5], 4)
        };
        let (file, held) = make(PAGE, false, &[&fill, &replace, &name, &restore]);
        let (found, report) = salvage(&file);
        assert!(found == held && report.lost().is_empty(), "{count}: {:?}, {report:?}", found.keys());
        let (found, report) = salvage(&without_metas(file));
        assert!(found == held, "{count}: {:?}, {report:?}", found.keys());
    }
}

#[test]
fn a_whole_database_comes_out_as_it_is() {
    let drop_one = |txn: &mut WriteTxn<'_>| txn.remove_table("dropped").map(drop);
    let fill = |txn: &mut WriteTxn<'_>| {
        put(txn, ROWS, 0..99, 1).and(put(txn, Def::<Unique>::new("dropped"), 0..99, 1))
    };
    let (file, held) = make(PAGE, false, &[&fill, &drop_one]);
    let (found, report) = salvage(&file);
    assert!(found == held && report.lost().is_empty() && report.warnings().is_empty());
}

#[test]
fn the_children_of_a_lost_branch_return_to_their_table() {
    let (file, held) = make(PAGE, true, &[&|txn| put(txn, ROWS, 0..1000, 1)]);
    let first_branch = file.chunks(PAGE).position(|page| page[0] == 1).unwrap() * PAGE;
    let (mut no_root, mut flipped) = (file.clone(), file.clone());
    no_root[file.len() - 2 * PAGE..][..PAGE].fill(0);
    flipped[first_branch + 1] ^= 1;
    for file in [no_root, flipped] {
        let (found, report) = salvage(&file);
        assert!(found == held && report.lost().is_empty());
    }
}

#[test]
fn a_damaged_leaf_is_kept_apart_and_an_older_version_is_owned_up_to() {
    let (mut file, held) =
        make(PAGE, false, &[&|txn| put(txn, ROWS, 0..100, 1), &|txn| put(txn, ROWS, [50], 2)]);
    let at = file.windows(300).position(|window| window == [2; 300]).unwrap();
    file[at] = 3;
    let (found, report) = salvage(&file);
    assert!(found["rows"].iter().map(|pair| &pair.0).eq(held["rows"].iter().map(|pair| &pair.0)));
    assert!(found["rows"].iter().all(|pair| pair.1 == [1; 300]));
    assert!(found["unverified-1"].iter().any(|pair| pair.1[..2] == [3, 2]));
    let [lost] = report.lost() else { panic!("{report:?}") };
    assert!(matches!(lost.kind(), ErrorKind::Damaged { page, .. } if *page == (at / PAGE) as u64));
    assert!(
        report
            .warnings()
            .iter()
            .any(|warning| warning.contains("\"rows\"") && warning.contains("out of date"))
    );
}

/// Zeroes the youngest page that holds these bytes, as told by which one the file cannot do without.
fn without_current_page_of(file: &[u8], bytes: &[u8]) -> Vec<u8> {
    let pages = (0..file.len() / PAGE)
        .filter(|page| file[page * PAGE..][..PAGE].windows(bytes.len()).any(|window| window == bytes));
    let mut damaged_files = pages.map(|page| {
        let mut damaged = file.to_vec();
        damaged[page * PAGE..][..PAGE].fill(0);
        damaged
    });
    damaged_files.find(|damaged| !salvage(damaged).1.lost().is_empty()).unwrap()
}

#[test]
fn without_the_last_catalog_a_table_has_its_newest_entries() {
    const CUSTOM: Def =
        Def::new("rows").key_order(Order::custom("backwards", &|a: &[u8], b: &[u8]| b.cmp(a)));
    let trim = |txn: &mut WriteTxn<'_>| {
        put(txn, ROWS, 300..310, 2)?;
        (0..20).try_for_each(|_| txn.table_mut(ROWS)?.pop_first().map(drop))
    };
    let histories: [[Work<'_>; 2]; 4] = [
        [&|txn| put(txn, ROWS, 0..300, 1), &|txn| put(txn, ROWS, 300..3000, 2)],
        [&|txn| put(txn, ROWS, 0..300, 1), &|txn| put(txn, ROWS, [7, 150], 2)],
        [&|txn| put(txn, ROWS, 0..300, 1), &trim],
        [&|txn| put(txn, CUSTOM, 0..300, 1), &|txn| put(txn, CUSTOM, 250..400, 2)],
    ];
    for (index, commits) in histories.iter().enumerate() {
        let (file, held) = make(PAGE, false, commits);
        let (found, report) = salvage(&without_current_page_of(&file, b"rows"));
        assert!(found["rows"] == held["rows"], "history {index}: {report:?}");
        assert!(report.lost()[0].to_string().contains("tables that it listed: 1"));
    }
}

#[test]
fn a_slot_that_outlasts_newer_ones_does_not_hide_their_commits() {
    let both = |keys: std::ops::Range<u32>, byte| {
        move |txn: &mut WriteTxn<'_>| {
            put(txn, ROWS, keys.clone(), byte).and(put(txn, Def::<Unique>::main(), keys.clone(), byte))
        }
    };
    let dir = scratch();
    let commit = |work: Work<'_>| {
        let env = options(dir.path()).open(&dir).unwrap();
        env.batch(work).unwrap();
        let held = tables(&env);
        env.close().unwrap();
        (fs::read(dir.path().join("data.mdb")).unwrap(), held)
    };
    let ((old, _), (file, held)) = (commit(&both(0..300, 1)), commit(&both(290..320, 2)));
    let (mut file, slot) = (without_metas(file), META_PAGES_LEN as usize / 4);
    file[..slot].copy_from_slice(&old[..slot]);
    let (found, report) = salvage(&file);
    assert!(found["rows"] == held["rows"] && found[""] == held[""] && !report.lost().is_empty());
}

#[test]
fn an_older_version_that_fits_a_gap_is_not_passed_off_as_the_last_commit() {
    let (mut file, _) =
        make(PAGE, false, &[&|txn| put(txn, ROWS, 0..40, 1), &|txn| put(txn, ROWS, 0..40, 2)]);
    let is_new = |page: &[u8]| page.windows(300).any(|window| window == [2; 300]);
    let new_root = file.chunks(PAGE).rposition(|page| page[0] == 1).unwrap();
    // No page of the new version is left, nor the record of the old one.
    let old_catalog =
        file.chunks(PAGE).position(|page| page.windows(4).any(|window| window == b"rows")).unwrap();
    for (number, page) in file.chunks_mut(PAGE).enumerate() {
        if is_new(page) || number == new_root || number == old_catalog {
            page.fill(0);
        }
    }
    let (found, report) = salvage(&file);
    assert!(found["rows"].is_empty() && found["salvaged-1"].len() == 40, "{report:?}");
    assert!(!report.lost().is_empty());
}

const OTHER: Def = Def::new("other").whole_separators();

/// Zeroes every page that is like this.
fn without_pages(mut file: Vec<u8>, is_lost: impl Fn(&[u8]) -> bool) -> Vec<u8> {
    let pages = file[META_PAGES_LEN as usize..].chunks_mut(PAGE);
    pages.filter(|page| is_lost(page)).for_each(|page| page.fill(0));
    file
}

fn has_value(page: &[u8], byte: u8) -> bool {
    page.windows(300).any(|window| window == [byte; 300])
}

fn count_values(pairs: &Pairs, byte: u8) -> usize {
    pairs.iter().filter(|pair| pair.1 == [byte; 300]).count()
}

#[test]
fn a_subtree_of_another_table_that_fits_a_gap_is_kept_apart() {
    // The two tables have the same keys, height, count and birth.
    let fill =
        |other: Def| move |txn: &mut WriteTxn<'_>| put(txn, ROWS, 0..40, 7).and(put(txn, other, 0..40, 8));
    let drop_other = |txn: &mut WriteTxn<'_>| txn.remove_table("other").map(drop);
    let files = [
        without_metas(make(PAGE, false, &[&fill(Def::main())]).0),
        make(PAGE, false, &[&fill(OTHER), &drop_other]).0,
        make(PAGE, false, &[&fill(OTHER)]).0,
    ];
    for (index, file) in files.into_iter().enumerate() {
        let mut file = without_pages(file, |page| has_value(page, 7));
        let roots = Vec::from_iter((0..file.len()).step_by(PAGE).filter(|&at| file[at] == 1));
        assert_eq!(roots.len(), 2);
        // Each root keeps its links, but no longer matches its record.
        roots.into_iter().for_each(|at| file[at + 1] ^= 1);
        let (found, report) = salvage(&file);
        assert!(found.get("rows").is_none_or(Vec::is_empty), "file {index}: {report:?}");
        assert!(count_values(&found["salvaged-1"], 8) == 40 && !report.lost().is_empty());
    }
}

#[test]
fn a_name_that_was_given_up_gets_no_later_entries() {
    let rename = |txn: &mut WriteTxn<'_>| {
        txn.rename_table("rows", "other")?;
        put(txn, OTHER, [20], 8).and(put(txn, ROWS, 0..40, 9))
    };
    let (file, held) = make(PAGE, false, &[&|txn| put(txn, ROWS, 0..40, 7), &rename]);
    let (found, _) = salvage(&without_pages(file, |page| has_value(page, 9)));
    assert!(count_values(&found["rows"], 8) == 0 && found["other"] == held["other"]);
}

#[test]
fn a_page_that_is_reused_with_the_same_bytes_does_not_join_two_tables() {
    let (first, second): (Work<'_>, Work<'_>) =
        (&|txn| put(txn, ROWS, 0..40, 7), &|txn| put(txn, ROWS, 0..40, 9));
    // After one more commit, "other" takes the first pages of "rows", and fills some with the bytes that they had.
    let idle: Work<'_> = &|txn| put(txn, Def::<Unique>::main(), [0], 1);
    let reuse: Work<'_> = &|txn| put(txn, OTHER, 0..15, 7).and(put(txn, OTHER, [16], 8));
    let (file, held) = make(PAGE, false, &[first, second, idle, reuse]);
    let (found, _) = salvage(&without_pages(file, |page| has_value(page, 9)));
    assert!(count_values(&found["rows"], 8) == 0 && found["other"] == held["other"]);
}

#[test]
fn the_kind_of_a_nameless_table_is_told_from_its_pages() {
    const BACKWARDS: Order = Order::custom("backwards", &|a: &[u8], b: &[u8]| b.cmp(a));
    fn fill<M: Kind>(def: Def<M>, per_key: u32) -> impl Fn(&mut WriteTxn<'_>) -> Result<()> {
        // Each value ends as a run of one does.
        let value = |n: u32| [&n.to_le_bytes()[..], &[9; 58], &[1, 0]].concat();
        move |txn| {
            (0..400).try_for_each(|n| txn.table_mut(def)?.put(&(n / per_key * 77).to_be_bytes(), &value(n)))
        }
    }
    let kinds: [Work<'_>; 7] = [
        &fill(Def::<Unique>::new("t"), 1),
        &fill(Def::<Unique>::new("t").key_order(Order::INTEGER), 1),
        &fill(Def::<Unique>::new("t").key_order(BACKWARDS), 1),
        &fill(Def::<Multi>::new("t"), 1),
        &fill(Def::<Multi>::new("t").fixed_width(), 150),
        &fill(Def::<Multi>::new("t").value_order(Order::REVERSED).key_order(Order::REVERSED), 9),
        &fill(Def::<Multi>::new("t").value_order(BACKWARDS).align(8), 9),
    ];
    for (index, kind) in kinds.into_iter().enumerate() {
        let (file, held) = make(PAGE, true, &[kind]);
        let (found, _) = salvage(&without_metas(file[..file.len() - PAGE].to_vec()));
        assert!(found.len() == 1 && found["salvaged-1"] == held["t"], "kind {index}");
    }
}

#[test]
fn what_is_no_database_is_refused() {
    for file in [vec![], vec![0; 100_000], vec![b'x'; 100_000], noise(&mut Rng::with_seed(0), 100_000)] {
        assert!(matches!(try_salvage(&file).unwrap_err().kind(), ErrorKind::NotADatabase));
    }
    let lmdb = fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/lmdb/fixtures/v1-64.mdb")).unwrap();
    assert!(matches!(try_salvage(&lmdb).unwrap_err().kind(), ErrorKind::LmdbDatabase));
}

#[test]
fn after_any_damage_a_named_table_holds_only_what_it_once_held() {
    for seed in seeds(2, 400) {
        let (dir, rng, mut content) = (scratch(), &mut Rng::with_seed(seed), Content::default());
        let (env, mut ever) =
            (options(dir.path()).open(&dir).unwrap(), BTreeMap::<String, BTreeSet<_>>::new());
        for count in [150, 20, 3, 3, 20, 3] {
            env.batch(|txn| content.apply(txn, Change::Random(count), rng)).unwrap();
            tables(&env).into_iter().for_each(|(name, pairs)| ever.entry(name).or_default().extend(pairs));
        }
        env.close().unwrap();
        let (whole, mut verified) = (fs::read(dir.path().join("data.mdb")).unwrap(), 0);
        for _ in 0..12 {
            let mut file = if rng.bool() { without_metas(whole.clone()) } else { whole.clone() };
            let used = file.iter().rposition(|&byte| byte != 0).unwrap();
            for _ in 0..rng.u32(1..12) {
                let at = rng.usize(..used);
                match rng.u32(..3) {
                    0 => file[at / PAGE * PAGE..][..PAGE].fill(0),
                    1 => file[at / PAGE * PAGE + at % 64] ^= 1 << rng.u32(..8),
                    _ => file[at] ^= 1,
                }
            }
            file.truncate(used.next_multiple_of(PAGE) - rng.usize(..4) * PAGE);
            for (name, pairs) in
                salvage(&file).0.into_iter().filter(|(name, _)| !name.starts_with("unverified-"))
            {
                let homes: Vec<_> =
                    ever.iter().filter(|(home, _)| **home == name || name.starts_with("salvaged-")).collect();
                assert!(
                    pairs.iter().all(|pair| homes.iter().any(|(_, held)| held.contains(pair))),
                    "seed {seed}, {name}"
                );
                verified += pairs.len();
            }
        }
        assert!(verified > 1000, "{verified}");
    }
}
