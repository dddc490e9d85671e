//! Databases written in each released format still open, whole, and take writes.
//!
//! The files in `format-1/` are never regenerated, and `content.rs`, which says what they hold, never changes.

mod backups;
mod codec_names;
mod compressed;
mod content;
mod log;
mod making;
mod packed_log;
#[path = "../platform/exchange.rs"]
mod platforms;
mod snapshots;

use std::fs;
use std::path::{Path, PathBuf};

use content::{ALIGNED, DEEP, DUPLICATES, MAIN, PAGE_SIZES, QUOTA};
use mdbx_store::{Env, Options, Result};
use tempfile::TempDir;

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("compatibility/format-1").join(name)
}

fn scratch_copy(name: &str) -> TempDir {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("data.mdb"), fs::read(stored(name)).unwrap()).unwrap();
    dir
}

fn assert_sound(env: &Env) -> Result<()> {
    let report = env.read()?.check()?;
    assert!(report.is_clean(), "{:?}", report.problems());
    Ok(())
}

/// Reads a file, changes every page of its two main tables, and reads it again after reopening.
fn opens_and_takes_writes(name: &str, verify: impl Fn(&Env) -> Result<()>) -> Result<()> {
    let dir = scratch_copy(name);
    let env = Options::new().read_only(true).open(&dir)?;
    verify(&env)?;
    assert_sound(&env)?;
    drop(env);
    assert!(fs::read(dir.path().join("data.mdb"))? == fs::read(stored(name))?, "reading changed the file");

    let env = Env::open(&dir)?;
    let (main, duplicates) =
        (content::main(env.info()?.page_size()), content::duplicates(env.info()?.page_size()));
    for adds in [true, false] {
        let mut txn = env.write()?;
        for (key, _) in &main {
            let (mut table, key) = (txn.table_mut(MAIN)?, &[key, &b"+"[..]].concat());
            assert!(if adds { table.insert(key, key)? } else { table.delete(key)? });
        }
        for (key, value) in &duplicates {
            let (mut table, value) = (txn.table_mut(DUPLICATES)?, &[value, &b"+"[..]].concat());
            assert!(if adds { table.insert(key, value)? } else { table.delete_value(key, value)? });
        }
        txn.commit()?;
        assert_sound(&env)?;
    }
    env.close()?;
    let env = Env::open(&dir)?;
    assert_eq!(env.recovery(), None);
    verify(&env)
}

#[test]
fn each_page_size_opens() -> Result<()> {
    for page_size in PAGE_SIZES {
        opens_and_takes_writes(&format!("pages-{page_size}.mdb"), |env| {
            assert_eq!(env.info()?.page_size(), page_size);
            let main = env.read()?.main_table_info()?.stats();
            assert!(main.depth() == 2 && main.large_pages() == 4);
            content::verify_basics(env)
        })?;
    }
    Ok(())
}

#[test]
fn every_order_option_and_codec_reads_back() -> Result<()> {
    for name in ["features.mdb", "streamed.mdb"] {
        opens_and_takes_writes(name, |env| {
            let txn = env.read()?;
            assert_eq!(env.info()?.quota(), Some(QUOTA));
            assert!(txn.table_info(DEEP.name().unwrap())?.stats().depth() >= 3);
            for entry in txn.table(ALIGNED)?.iter()? {
                assert_eq!(entry?.1.as_ptr().addr() % 16, 0);
            }
            content::verify_basics(env)?;
            content::verify_features(&txn)
        })?;
    }
    Ok(())
}

#[test]
fn the_freelist_is_read_and_its_pages_are_reused() -> Result<()> {
    opens_and_takes_writes("freelist.mdb", content::verify_basics)?;
    let dir = scratch_copy("freelist.mdb");
    let env = Env::open(&dir)?;
    let (list, before) = (env.read()?.freelist()?, env.info()?);
    assert!(list.stats().entries() > 100 && list.pages() == before.free_pages());
    assert!(list.groups().iter().any(|group| group.retired_at() == 0));
    assert!(list.groups().iter().any(|group| group.retired_at() > 0 && group.runs().len() > 64));

    let mut txn = env.write()?;
    for key in 0..before.free_pages() - 20 {
        txn.table_mut(MAIN)?.put(&key.to_be_bytes(), &[1; 4096])?;
    }
    txn.commit()?;
    assert_eq!(env.info()?.pages(), before.pages());
    assert_sound(&env)
}

#[test]
fn an_unclean_stop_is_recovered() -> Result<()> {
    for (name, rolled_back_from, last) in [("unclean.mdb", None, 3), ("torn.mdb", Some(4), 2)] {
        let dir = scratch_copy(name);
        let recovery = Env::open(&dir)?.recovery().unwrap();
        assert_eq!((recovery.commit_id(), recovery.rolled_back_from()), (last + 1, rolled_back_from));
        opens_and_takes_writes(name, |env| {
            assert_eq!(env.read()?.table(content::COUNTER)?.get(())?, Some(last));
            content::verify_basics(env)
        })?;
    }
    Ok(())
}
