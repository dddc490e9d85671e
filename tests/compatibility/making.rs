//! How the files were made. A new format gets a folder of its own, made in the same way.

use std::fs::{self, File};
use std::io::Write;

use mdbx_store::codec::Bytes;
use mdbx_store::raw::WalPolicy;
use mdbx_store::{CopyOptions, Durability, Env, Options, Result, TableDef, WriteTxn};
use tempfile::TempDir;

use crate::content::{self, COUNTER, PAGE_SIZES, QUOTA};
use crate::stored;

fn keep(name: &str, bytes: &[u8]) -> Result<()> {
    Ok(File::create_new(stored(name))?.write_all(bytes)?)
}

/// A database whose file is copied to a new folder of fixtures while its WAL is live.
pub struct LiveWal {
    pub env: Env,
    folder: &'static str,
    _dir: TempDir,
}

impl LiveWal {
    /// A WAL of `size` bytes from the first commit on, which never grows, and has no thread.
    pub fn policy(size: u64) -> WalPolicy {
        WalPolicy {
            after_commits: 0,
            first_size: size,
            allowance: size,
            in_background: false,
            ..WalPolicy::default()
        }
    }

    /// Fails if the folder exists. The database starts with the basic content.
    pub fn create(folder: &'static str, options: Options) -> Result<LiveWal> {
        fs::create_dir(stored(folder))?;
        let dir = tempfile::tempdir()?;
        let env = options.open(&dir)?;
        env.batch(|txn| content::write_basics(txn, 4096))?;
        Ok(LiveWal { env, folder, _dir: dir })
    }

    /// Returns the data file, up to its last page in use.
    pub fn read(&self) -> Result<Vec<u8>> {
        Ok(fs::read(self.env.data_path())?[..self.env.info()?.pages() as usize * 4096].to_vec())
    }

    pub fn keep(&self, name: &str, bytes: &[u8]) -> Result<()> {
        keep(&format!("{}/{name}", self.folder), bytes)
    }
}

fn commit(env: &Env, work: impl FnOnce(&mut WriteTxn<'_>) -> Result<()>) -> Result<()> {
    let mut txn = env.write()?;
    work(&mut txn)?;
    txn.commit()
}

/// Gives the closed file.
fn make(options: Options, work: impl FnOnce(&Env) -> Result<()>) -> Result<Vec<u8>> {
    let dir = tempfile::tempdir()?;
    let env = options.sync_interval(None).open(&dir)?;
    commit(&env, |txn| content::write_basics(txn, env.info()?.page_size()))?;
    work(&env)?;
    env.close()?;
    Ok(fs::read(dir.path().join("data.mdb"))?)
}

/// Leaves reusable extents and a waiting group, both in the tree and in the meta page.
fn fragment(env: &Env) -> Result<()> {
    const PAGES: TableDef<u32, Bytes> = TableDef::new("pages");
    let delete = |step: usize, first: u32| {
        commit(env, |txn| {
            (first..300).step_by(step).try_for_each(|key| txn.table_mut(PAGES)?.delete(key).map(drop))
        })
    };
    commit(env, |txn| (0..300).try_for_each(|key| txn.table_mut(PAGES)?.put(key, &[0; 4096])))?;
    delete(2, 0)?;
    commit(env, |txn| txn.table_mut(COUNTER)?.put((), 0))?;
    delete(4, 1)?;
    Ok(())
}

#[test]
#[ignore = "fails rather than replace a file"]
fn make_the_files() -> Result<()> {
    fs::create_dir(stored(""))?;
    for page_size in PAGE_SIZES {
        keep(&format!("pages-{page_size}.mdb"), &make(Options::new().page_size(page_size), |_| Ok(()))?)?;
    }
    let features = make(Options::new().quota(Some(QUOTA)), |env| {
        commit(env, content::write_features)?;
        env.read()?
            .copy_to_writer(File::create_new(stored("streamed.mdb"))?, CopyOptions::new().compact(true))
    });
    keep("features.mdb", &features?)?;
    keep("freelist.mdb", &make(Options::new(), fragment)?)?;
    let unclean = make(Options::new(), |env| {
        let mut states = Vec::new();
        for count in 1..=3 {
            commit(env, |txn| {
                txn.set_durability(Durability::Deferred);
                txn.table_mut(COUNTER)?.put((), count)
            })?;
            let mut state = fs::read(env.data_path())?;
            state.truncate(64 * 4096);
            states.push(state);
        }
        keep("unclean.mdb", &states[2])?;
        // The last commit's meta page reached the disk, and its pages did not.
        keep("torn.mdb", &[&states[2][..4 * 4096], &states[1][4 * 4096..]].concat())
    });
    unclean.map(drop)
}
