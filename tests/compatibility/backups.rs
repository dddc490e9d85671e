//! Backups of format 1 still verify, restore, prune and take further backups. `backup-1/` is never regenerated.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use mdbx_store::backup::{self, BackupOptions, Choice};
use mdbx_store::{Env, Options, Result};

use crate::assert_sound;
use crate::content::{self, COUNTER, QUOTA};

fn stored(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("compatibility/backup-1").join(name)
}

fn copy_dir(name: &str, to: &Path) -> Result<PathBuf> {
    fs::create_dir(to.join(name))?;
    for file in fs::read_dir(stored(name))? {
        let file = file?;
        fs::write(to.join(name).join(file.file_name()), fs::read(file.path())?)?;
    }
    Ok(to.join(name))
}

fn count(env: &Env, value: u64) -> Result<()> {
    env.batch(|txn| txn.table_mut(COUNTER)?.put((), value))
}

/// Backup N has N in its counter.
fn assert_holds(path: &Path, number: u64) -> Result<Env> {
    let env = Env::open(path)?;
    assert_eq!((env.read()?.table(COUNTER)?.get(())?, env.info()?.quota()), (Some(number), Some(QUOTA)));
    content::verify_basics(&env)?;
    assert_sound(&env).map(|()| env)
}

#[test]
fn a_directory_restores_and_goes_on() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let backups = copy_dir("directory", dir.path())?;
    let restore = |number: u64, name: &str| {
        Options::new().restore(&backups, Choice::Number(number), dir.path().join(name), |_| {})?;
        assert_holds(&dir.path().join(name), number)
    };
    restore(2, "second")?;
    let env = restore(4, "fourth")?;
    count(&env, 5)?;
    let next = env.read()?.backup_to(&backups, BackupOptions::new())?;
    assert!(next.number() == 5 && next.is_full() && next.broken_chain().is_none());
    assert_eq!(backup::prune(&backups, Choice::Number(4), |_| {})?, 2);
    assert_eq!(backup::verify(&backups, |_| {})?.into_iter().collect::<Result<Vec<_>>>()?.len(), 2);
    restore(5, "fifth").map(drop)
}

#[test]
fn a_stream_restores_and_its_index_goes_on() -> Result<()> {
    let (dir, mut stream) = (tempfile::tempdir()?, fs::read(stored("stream"))?);
    let [index, old, new] = [copy_dir("index", dir.path())?, dir.path().join("old"), dir.path().join("new")];
    Options::new().restore_from_reader(&stream[..], Choice::Newest, &old, |_| {})?;
    let env = assert_holds(&old, 4)?;
    count(&env, 5)?;
    assert_eq!(env.read()?.backup_to_writer(&mut stream, Some(&index), BackupOptions::new())?.number(), 5);
    Options::new().restore_from_reader(&stream[..], Choice::Newest, &new, |_| {})?;
    assert_holds(&new, 5).map(drop)
}

/// The state is that of a directory whose backups 2 to 5 were made and kept.
#[test]
fn a_directorys_state_still_tells_that_the_newest_backup_is_missing() -> Result<()> {
    let dir = tempfile::tempdir()?;
    let backups = copy_dir("directory", dir.path())?;
    fs::copy(stored("state"), backups.join(".backup-state"))?;
    let problems = Vec::from_iter(backup::list(&backups)?.into_iter().filter_map(Result::err));
    assert!(
        matches!(&problems[..], [problem] if problem.to_string().contains("the newest backup, 5, is missing"))
    );
    Ok(())
}

#[test]
#[ignore = "fails rather than replace a file"]
fn make_the_files() -> Result<()> {
    fs::create_dir(stored(""))?;
    let (dir, stream) = (tempfile::tempdir()?, File::create_new(stored("stream"))?);
    let env = Options::new().quota(Some(QUOTA)).open(&dir)?;
    env.batch(|txn| content::write_basics(txn, 4096))?;
    for number in 1..=4 {
        count(&env, number)?;
        env.read()?.backup_to(stored("directory"), BackupOptions::new())?;
        env.read()?.backup_to_writer(&stream, Some(&stored("index")), BackupOptions::new())?;
    }
    backup::prune(stored("directory"), Choice::Number(2), |_| {})?;
    Ok(["directory/.lock", "index/.lock"].into_iter().try_for_each(|lock| fs::remove_file(stored(lock)))?)
}
