//! A large file that fits in memory is cached in huge pages, but not for a reader that wants only a few keys.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;

use mdbx_store::backup::{BackupOptions, Choice};
use mdbx_store::codec::Bytes;
use mdbx_store::{Access, CopyOptions, Durability, Env, Options, ReadTxn, Result, TableDef};

use crate::skipping::skip;

const VALUES: TableDef<u32, Bytes> = TableDef::main();
const VALUE: [u8; 1900] = [7; 1900];
const A_MIB: u32 = 512;

fn load(path: &Path, mib: u32) -> Result<Env> {
    let env = Options::new().durability(Durability::Deferred).open(path)?;
    for first in (0..mib * A_MIB).step_by(128) {
        env.batch(|txn| (first..first + 128).try_for_each(|key| txn.table_mut(VALUES)?.append(key, &VALUE)))?;
    }
    Ok(env)
}

fn read(path: &Path, access: Access, keys: impl IntoIterator<Item = u32>) -> Result<ReadTxn> {
    let txn = Options::new().read_only(true).access(access).open(path)?.read()?;
    for key in keys {
        assert_eq!(txn.table(VALUES)?.get(key)?, Some(&VALUE[..]));
    }
    Ok(txn)
}

/// The lines with this label that the kernel shows for the process's maps of a database's data file.
fn map_facts(path: &Path, label: &str) -> Vec<String> {
    let (maps, data) = (fs::read_to_string("/proc/self/smaps").unwrap(), path.join("data.mdb"));
    let maps = maps.split(data.to_str().unwrap()).skip(1);
    maps.filter_map(|map| map.lines().find_map(|line| Some(line.strip_prefix(label)?.to_owned()))).collect()
}

fn huge_mib(path: &Path) -> u32 {
    let kib = |fact: &String| fact.trim_end_matches("kB").trim().parse::<u32>().unwrap();
    map_facts(path, "FilePmdMapped:").iter().map(kib).sum::<u32>() >> 10
}

#[test]
fn only_a_heavy_reader_of_a_large_file_asks_for_huge_pages() -> Result<()> {
    let system_has_them = Path::new("/sys/kernel/mm/transparent_hugepage").exists();
    let (small, large) = (crate::scratch(), crate::scratch());
    load(small.path(), 8).and_then(|_| load(large.path(), 66))?;
    let asks = |path: &Path, access, keys: u32| {
        let _txn = read(path, access, 0..keys).unwrap();
        map_facts(path, "VmFlags:").iter().any(|flags| flags.contains(" hg"))
    };
    assert_eq!(asks(large.path(), Access::Auto, 100), system_has_them);
    assert!(!asks(large.path(), Access::Auto, 3));
    assert!(!asks(large.path(), Access::Random, 100));
    assert!(!asks(small.path(), Access::Auto, 100));
    Ok(())
}

/// Whether an aligned write of 2 MiB gives a huge page in this directory.
fn makes_huge_pages(dir: &Path) -> bool {
    let mut file =
        File::options().read(true).write(true).create_new(true).open(dir.join("data.mdb")).unwrap();
    file.write_all(&vec![1; 8 << 20]).unwrap();
    // SAFETY: nothing else knows of the file.
    let map = unsafe { memmap2::Mmap::map(&file) }.unwrap();
    map.iter().step_by(1 << 20).all(|&byte| byte == 1) && huge_mib(dir) == 8
}

#[test]
fn loads_copies_and_restores_leave_a_large_file_in_huge_pages() -> Result<()> {
    let dir = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?;
    let at = |name| dir.path().canonicalize().unwrap().join(name);
    if !makes_huge_pages(&at("")) {
        skip("this system caches no file in huge pages");
        return Ok(());
    }
    let txn = load(&at("loaded"), 80)?.read()?;
    txn.copy_to(at("copied"), CopyOptions::new())?;
    txn.backup_to(at("backups"), BackupOptions::new())?;
    Options::new().restore(at("backups"), Choice::Newest, at("restored"), drop)?;
    drop(txn);
    // Any one unit may be small for want of contiguous memory.
    for name in ["loaded", "copied", "restored"] {
        let _txn = read(&at(name), Access::Random, (0..80 * A_MIB).step_by(256))?;
        assert!(huge_mib(&at(name)) > 0, "{name}");
    }
    Ok(())
}
