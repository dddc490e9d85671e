//! Runs the tools as a user does: from a shell, in a scratch directory.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use mdbx_store::codec::Bytes;
use mdbx_store::{Env, TableDef};
use tempfile::TempDir;

/// The header that most tests' dumps need.
pub const PRINT: &str = "VERSION=3\nformat=print\ntype=btree\n";

pub struct Shell(TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub out: String,
    pub err: String,
}

impl Shell {
    /// The directory starts with `lmdb/`, a copy of the main fixture.
    pub fn new() -> Shell {
        let shell = Shell(TempDir::new().unwrap());
        fs::create_dir(shell.path("lmdb")).unwrap();
        fs::copy(fixtures().join("v1-64.mdb"), shell.path("lmdb/data.mdb")).unwrap();
        shell
    }

    /// It has `db/` too, an import of `lmdb/`.
    pub fn with_db() -> Shell {
        let shell = Shell::new();
        shell.ok("mdbx-copy lmdb db");
        shell
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::write(self.path(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn env(&self, name: &str) -> Env {
        Env::open(self.path(name)).unwrap()
    }

    /// Puts `count` values of `len` bytes in a table, in one commit.
    pub fn fill(env: &Env, table: &str, count: u32, len: usize) {
        let mut txn = env.write().unwrap();
        let mut table = txn.table_mut(TableDef::<u32, Bytes>::new(table)).unwrap();
        (0..count).for_each(|key| table.put(key, &vec![key as u8; len][..]).unwrap());
        txn.commit().unwrap();
    }

    /// `$FIXTURES` is the folder of LMDB files.
    pub fn command(&self, script: &str) -> Command {
        #[cfg(windows)]
        if let Some(tool) = crate::windows_shell::lone_tool(script, self.0.path()) {
            return tool;
        }
        let tools = Path::new(env!("CARGO_BIN_EXE_mdbx-stat")).parent().unwrap();
        let mut command = Command::new("bash");
        command.args(["-eo", "pipefail", "-c", script]).current_dir(&self.0).stdin(Stdio::null());
        command.env("PATH", format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()));
        command.env("FIXTURES", fixtures());
        command
    }

    pub fn run(&self, script: &str) -> Outcome {
        #[cfg(unix)]
        let output = self.command(script).output().unwrap();
        #[cfg(windows)]
        let output = crate::windows_shell::run(script, self.0.path(), &fixtures());
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        Outcome {
            status: output.status.code().unwrap_or(-1),
            out: text(&output.stdout),
            err: text(&output.stderr),
        }
    }

    /// Expects success and nothing on standard error, and gives standard output.
    #[track_caller]
    pub fn ok(&self, script: &str) -> String {
        let outcome = self.run(script);
        assert_eq!((outcome.status, &*outcome.err), (0, ""), "{script}");
        outcome.out
    }

    /// Expects success and a warning that holds `words`, and gives standard output.
    #[track_caller]
    pub fn warns(&self, script: &str, words: &str) -> String {
        let outcome = self.run(script);
        assert!(
            outcome.status == 0 && outcome.err.contains(words),
            "{script}: {} {}",
            outcome.status,
            outcome.err
        );
        outcome.out
    }

    /// Expects exit status 1, and one line on standard error that holds `words`.
    #[track_caller]
    pub fn fails(&self, script: &str, words: &str) {
        #[cfg(windows)]
        if crate::windows_shell::cannot_run(script) {
            return crate::skipping::skip("Windows has neither `ulimit` nor `/dev/full`");
        }
        let Outcome { status, err, .. } = self.run(script);
        assert!(status == 1 && err.contains(words) && err.lines().count() == 1, "{script}: {status} {err}");
    }

    /// The tables, flags and pairs of a database, without the lines that describe its file.
    #[track_caller]
    pub fn content(&self, db: &str) -> String {
        let outcome = self.run(&format!("mdbx-dump -a {db}"));
        assert_eq!(outcome.status, 0, "{}", outcome.err);
        without_settings(&outcome.out)
    }

    /// The lines of data in a table's printable dump, joined by commas.
    #[track_caller]
    pub fn pairs(&self, arguments: &str) -> String {
        let dump = self.run(&format!("mdbx-dump -p {arguments}"));
        assert_eq!(dump.status, 0, "{}", dump.err);
        dump.out.lines().filter_map(|line| line.strip_prefix(' ')).collect::<Vec<_>>().join(",")
    }

    /// Flips a bit in the first place where a file holds `bytes`, and gives that page's number.
    pub fn damage(&self, name: &str, bytes: &[u8]) -> usize {
        let mut file = self.read(name);
        let at = file.windows(bytes.len()).position(|window| window == bytes).unwrap();
        file[at] ^= 1;
        self.write(name, file);
        at / 4096
    }
}

pub fn without_settings(dump: &str) -> String {
    let is_setting =
        |line: &&str| ["mapsize=", "maxreaders=", "db_pagesize="].iter().any(|word| line.starts_with(word));
    dump.split_inclusive('\n').filter(|line| !is_setting(line)).collect()
}

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/lmdb/fixtures")
}
