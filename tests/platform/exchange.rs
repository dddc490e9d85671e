//! Files pass from one platform to another. This is part of the compatibility tests.

use std::fs::{self, File};
use std::path::PathBuf;

use mdbx_store::codec::Str;
use mdbx_store::{Env, Options, Result, TableDef};

use crate::{assert_sound, content};

const VISITORS: TableDef<u64, Str> = TableDef::new("visitors");

/// Each platform's first run leaves a closed database, and one as a killed process would, each with its lock file. Every
/// run reads and changes all that are there.
#[test]
#[ignore = "`.ci/platforms.sh` runs it on each platform in turn"]
fn every_platform_reads_and_writes_the_files_of_the_others() -> Result<()> {
    let dir = PathBuf::from(std::env::var_os("MDBX_STORE_EXCHANGE").expect("no directory is named"));
    let platform = format!("{}-{}", std::env::consts::OS, usize::BITS);
    for entry in fs::read_dir(&dir)? {
        let path = entry?.path();
        for read_only in [true, false] {
            let env = Options::new().read_only(read_only).open(&path)?;
            content::verify_basics(&env)?;
            content::verify_features(&*env.read()?)?;
            let txn = env.read()?;
            let last = txn.table(VISITORS)?.last()?.unwrap();
            assert_eq!(last.0, txn.id());
            if !read_only {
                println!(
                    "{platform} read {}, last written by {}",
                    path.file_name().unwrap().display(),
                    last.1
                );
                sign(&env, &platform)?;
            }
            assert_sound(&env)?;
        }
    }
    let (closed, killed) = (dir.join(&platform), dir.join(format!("{platform}-killed")));
    if !closed.exists() {
        let env = Env::open(&closed)?;
        env.batch(|txn| content::write_basics(txn, 4096).and_then(|()| content::write_features(txn)))?;
        // Enough for a log, where one is made.
        (0..40).try_for_each(|_| sign(&env, &platform))?;
        fs::create_dir(&killed)?;
        for name in ["data.mdb", "lock.mdb"] {
            std::io::copy(&mut File::open(closed.join(name))?, &mut File::create(killed.join(name))?)?;
        }
    }
    Ok(())
}

fn sign(env: &Env, platform: &str) -> Result<()> {
    let mut txn = env.write()?;
    let id = txn.id();
    txn.table_mut(VISITORS)?.put(id, platform)?;
    txn.commit()
}

/// The second length, cut to 32 bits, would cover all that the file holds.
#[test]
#[cfg_attr(target_pointer_width = "64", ignore = "only a 32-bit process runs out of addresses")]
fn a_file_that_is_too_large_to_map_is_refused() -> Result<()> {
    for len in [3u64 << 30, (4 << 30) + (1 << 20)] {
        let dir = crate::scratch_copy("pages-4096.mdb");
        let path = dir.path().join("data.mdb");
        let mut file = fs::read(&path)?;
        for slot in file.chunks_mut(4096).take(4).filter(|slot| slot.starts_with(b"MDBXSTOR")) {
            slot[72..80].copy_from_slice(&(len / 4096).to_le_bytes());
            let sum =
                crc32fast::hash(&slot[16..u32::from_le_bytes(*slot[12..].first_chunk().unwrap()) as usize]);
            slot[8..12].copy_from_slice(&sum.to_le_bytes());
        }
        fs::write(&path, file)?;
        File::options().write(true).open(&path)?.set_len(len)?;
        for read_only in [true, false] {
            let error = Options::new().read_only(read_only).open(&dir).unwrap_err();
            assert!(error.to_string().contains(&format!("{len} bytes is too large to map")), "{error}");
        }
        assert_eq!(path.metadata()?.len(), len);
    }
    Ok(())
}
