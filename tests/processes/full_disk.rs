//! A real ext4 that is full. It is skipped, with a message, where the machine has no loop devices.

use std::fs::File;
use std::io::Write;
use std::ops::Range;
use std::path::Path;

use mdbx_store::codec::Bytes;
use mdbx_store::{Durability, Env, Options, Result, TableDef};

use crate::child::alone_under;
use crate::history::scratch;
use crate::namespaces::is_allowed;
use crate::power_cut::{PRIVATE_MOUNTS, mount, succeeds};

const BLOBS: TableDef<u32, Bytes> = TableDef::new("blobs");

fn put_all(env: &Env, mut keys: Range<u32>) -> Result<()> {
    env.batch(|txn| keys.try_for_each(|key| txn.table_mut(BLOBS)?.put(key, &[key as u8; 1000][..])))
}

fn fill_disk(dir: &Path) {
    let mut filler = File::options().create(true).append(true).open(dir.join("filler")).unwrap();
    // The filesystem finds a little more room once it has placed what was written.
    while std::iter::repeat_with(|| filler.write_all(&[1; 4096])).take_while(|result| result.is_ok()).count()
        > 0
    {
        filler.sync_all().unwrap();
    }
}

fn use_a_full_disk(dir: &Path) -> Result<()> {
    let env = Options::new().durability(Durability::Deferred).sync_interval(None).open(dir.join("db"))?;
    put_all(&env, 0..3000)?;
    env.sync()?;
    env.batch(|txn| txn.table_mut(BLOBS)?.delete_range(..2000))?;
    fill_disk(dir);
    // Only a sync frees the pages for this.
    put_all(&env, 3000..3500)?;

    let before = env.info()?.file_size();
    env.compaction()?.run(|_| {})?;
    let txn = env.read()?;
    assert!(txn.check()?.is_clean() && txn.table(BLOBS)?.len() == 1500);
    assert!(env.info()?.file_size() < before * 6 / 10, "{:?} of {before}", env.info()?);
    Ok(())
}

#[test]
fn a_deferred_writer_and_a_compaction_work_within_the_free_pages() {
    if !is_allowed(PRIVATE_MOUNTS) {
        return;
    }
    alone_under(PRIVATE_MOUNTS, || {
        let dir = scratch();
        let [image, live] = ["image", "live"].map(|name| dir.path().join(name));
        File::create(&image).unwrap().set_len(16 << 20).unwrap();
        if !succeeds("mkfs.ext4", &["-q", "-b", "4096"], &[&image]) || !mount(&image, &live) {
            return eprintln!("skipped: this machine does not mount ext4 on a loop device");
        }
        use_a_full_disk(&live).unwrap();
        assert!(succeeds("umount", &[], &[&live]));
    });
}
