//! A copy holds what is reachable, or fails and leaves nothing that looks like a database.

use std::fs;
use std::io;
use std::path::Path;

use fastrand::Rng;
use mdbx_store::{CopyOptions, Env, Order, ReadTxn, StoredOrder};

use crate::content::{Change, Content, TAGS};
use crate::crash::overwrite;
use crate::machine::{Call, Event, Fault, Machine};
use crate::platform::{EIO, ENOSPC, EPIPE};
use crate::platter::Platter;
use crate::recovery::{PAGE, closed_file, fill, forge_metas, scan};
use crate::scale::scratch;
use crate::specimen::options;

fn open(path: &Path) -> Env {
    options(path).create(false).open(path).unwrap()
}

fn copy(txn: &ReadTxn, path: &Path, compact: bool) -> ReadTxn {
    txn.copy_to(path, CopyOptions::new().compact(compact)).unwrap();
    open(path).read().unwrap()
}

#[test]
fn a_leaked_page_is_reported_by_the_checker_and_left_out_of_a_compacting_copy() {
    const END: usize = 72;
    let dir = scratch();
    let (path, mut file) = closed_file(dir.path(), 40);
    let leaked = (file.len() / PAGE) as u64;
    file.extend([7; PAGE]);
    forge_metas(&mut file, |slot| slot[END..END + 8].copy_from_slice(&(leaked + 1).to_le_bytes()));
    overwrite(&path, &file);

    let txn = open(&path).read().unwrap();
    let report = txn.check().unwrap();
    let [problem] = report.problems() else { panic!("{report:?}") };
    assert!(problem.page() == leaked && problem.to_string().contains("leaked"), "{problem}");
    for compact in [false, true] {
        let copy = copy(&txn, &dir.path().join(compact.to_string()), compact);
        assert!(Content::read(&copy).unwrap() == Content::read(&txn).unwrap());
        assert_eq!(copy.check().unwrap().is_clean(), compact);
    }
}

#[test]
fn an_empty_database_is_copied_with_its_options() {
    let dir = scratch();
    let env = options(dir.path()).page_size(8192).quota(Some(1 << 20)).open(dir.path()).unwrap();
    let mut txn = env.write().unwrap();
    txn.table_mut(mdbx_store::TableDef::<u32, u32>::main().key_order(Order::REVERSED)).unwrap();
    txn.commit().unwrap();
    for compact in [false, true] {
        let path = dir.path().join(compact.to_string());
        let copy = copy(&env.read().unwrap(), &path, compact);
        assert_eq!(copy.main_table_info().unwrap().key_order(), StoredOrder::Reversed);
        assert!(copy.check().unwrap().is_clean());
        let info = open(&path).info().unwrap();
        assert_eq!((info.page_size(), info.quota()), (8192, Some(1 << 20)));
    }
}

#[test]
fn commits_in_the_middle_of_a_copy_do_not_reach_it() {
    let (dir, rng) = (scratch(), &mut Rng::with_seed(0));
    let (env, mut content) = (options(dir.path()).open(dir.path()).unwrap(), Content::default());
    let mut commit = |content: &mut Content| {
        let mut txn = env.write().unwrap();
        for (key, value) in (0..20_000).map(|_| (rng.u32(..5), rng.u64(..))).collect::<Vec<_>>() {
            txn.table_mut(TAGS).unwrap().put(key, value).unwrap();
            content.tags.insert((key, value));
        }
        content.apply(&mut txn, Change::Inflate(1 << 20), rng).unwrap();
        txn.commit().unwrap();
    };
    commit(&mut content);
    for compact in [false, true] {
        let (path, expected, txn) =
            (dir.path().join(compact.to_string()), content.clone(), env.read().unwrap());
        let mut commits_meanwhile = 0;
        let options = CopyOptions::new().compact(compact).progress(|progress| {
            if progress.done() < progress.total() && commits_meanwhile == 0 {
                commits_meanwhile = (0..3).map(|_| commit(&mut content)).count();
            }
        });
        txn.copy_to(&path, options).unwrap();
        let copy = open(&path).read().unwrap();
        assert!(commits_meanwhile > 0 && copy.check().unwrap().is_clean());
        assert!(Content::read(&copy).unwrap() == expected);
    }
}

#[test]
fn a_closed_pipe_is_the_systems_error() {
    let dir = scratch();
    let txn = open(&closed_file(dir.path(), 400).0).read().unwrap();
    for compact in [false, true] {
        let (_, writer) = io::pipe().unwrap();
        let error = txn.copy_to_writer(writer, CopyOptions::new().compact(compact)).unwrap_err();
        assert_eq!(error.os_code(), Some(EPIPE));
    }
}

#[test]
fn a_stream_that_ends_early_does_not_open() {
    let dir = scratch();
    let (txn, path) = (open(&closed_file(dir.path(), 60).0).read().unwrap(), dir.path().join("copy"));
    for compact in [false, true] {
        let mut whole = Vec::new();
        txn.copy_to_writer(&mut whole, CopyOptions::new().compact(compact)).unwrap();
        // An empty file is taken for a new database.
        for len in (512..whole.len()).step_by(512) {
            let mut part = vec![0; len];
            assert!(txn.copy_to_writer(&mut part[..], CopyOptions::new().compact(compact)).is_err());
            overwrite(&path, &part);
            assert!(options(&path).open(&path).is_err(), "{len} bytes");
        }
        overwrite(&path, &whole);
        assert_eq!(scan(&open(&path)).unwrap(), [1; 60]);
    }
}

#[test]
fn a_copy_that_fails_at_any_call_leaves_nothing() {
    let dir = scratch();
    let (source, target) = (closed_file(dir.path(), 400).0, dir.path().join("copy"));
    for compact in [false, true] {
        let machine = Machine::boot(&target);
        let txn = machine.spawn().options().read_only(true).open(&source).unwrap().read().unwrap();
        let succeeds = |&call: &usize| {
            machine.fault_at(call, Fault::Fail(ENOSPC));
            let Err(error) = txn.copy_to(&target, CopyOptions::new().compact(compact)) else { return true };
            assert_eq!((error.os_code(), error.path()), (Some(ENOSPC), Some(&*target.join("data.mdb"))));
            assert!(!target.exists(), "call {call}");
            false
        };
        let calls = (0..100).find(succeeds).unwrap();
        assert!(calls > 5 && machine.state().failures.len() == calls);
        assert_eq!(scan(&open(&target)).unwrap(), [1; 400]);
        fs::remove_dir_all(&target).unwrap();
    }
}

#[test]
fn a_copy_is_on_disk_before_it_has_a_name_and_its_name_before_it_returns() {
    let (dir, rng) = (scratch(), &mut Rng::with_seed(0));
    let (source, target) = (closed_file(dir.path(), 1).0, dir.path().canonicalize().unwrap().join("copy"));
    fill(&open(&source), 0..400, 2).unwrap();
    let machine = Machine::boot(&target);
    let txn = machine.spawn().options().read_only(true).open(&source).unwrap().read().unwrap();
    txn.copy_to(&target, CopyOptions::new()).unwrap();

    let (log, mut platter) = (std::mem::take(&mut machine.state().log), Platter::new(Vec::new()));
    let linked = log.iter().position(|event| matches!(event, Event::Linked)).unwrap();
    log[..linked].iter().enumerate().for_each(|(position, event)| platter.follow(position, event, rng));
    assert!(platter.synced() == fs::read(target.join("data.mdb")).unwrap());
    assert!(matches!(log.last(), Some(Event::NameSynced)));
}

#[test]
fn the_first_writer_syncs_the_name_of_a_copy_whose_maker_died() {
    let dir = scratch();
    let (source, target) = (closed_file(dir.path(), 9).0, dir.path().canonicalize().unwrap().join("copy"));
    let machine = Machine::boot(&target);
    let txn = machine.spawn().options().read_only(true).open(&source).unwrap().read().unwrap();
    machine.set_faults(|call| (call == Call::SyncDir).then_some(Fault::Omit));
    txn.copy_to(&target, CopyOptions::new()).unwrap();

    machine.set_faults(|_| None);
    drop(machine.spawn().options().open(&target).unwrap());
    assert!(machine.state().log.iter().any(|event| matches!(event, Event::NameSynced)));
    // Once is enough.
    machine.set_faults(|call| (call == Call::SyncDir).then_some(Fault::Fail(EIO)));
    fill(&machine.spawn().options().open(&target).unwrap(), 0..1, 2).unwrap();
}
