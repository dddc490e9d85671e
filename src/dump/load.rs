//! Loading a dump into a transaction, or into the database at a path.

use std::fs;
use std::io::{self, Read};
use std::path::Path;

use super::Report;
use super::loader::{LoadPlan, Loader};
use crate::api::{Env, Options, WriteTxn};
use crate::error::{Error, ErrorKind, Result};
use crate::os::{self, FileAccess, PendingFile, Temporary};
use crate::page::PageSize;
use crate::store::{Config, Location, lock_path};

/// Settings for [`WriteTxn::load`] and [`Options::load`].
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct LoadOptions(LoadPlan);

impl LoadOptions {
    /// Merges a dump into the tables that it names, replacing the values of keys that exist.
    pub fn new() -> LoadOptions {
        LoadOptions::default()
    }

    /// Loads into this table, whichever the dump names. A dump of more than one table is then refused.
    pub fn table(self, name: impl AsRef<[u8]>) -> LoadOptions {
        LoadOptions(LoadPlan { table: Some(name.as_ref().to_vec()), ..self.0 })
    }

    /// Reads bare lines, a key and then its value, in [`Encoding::Printable`](crate::dump::Encoding::Printable).
    pub fn plain_text(self, plain_text: bool) -> LoadOptions {
        LoadOptions(LoadPlan { plain_text, ..self.0 })
    }

    /// Keeps the input's order. An empty table that is given another order than its own records the custom
    /// order `lmdb`. In a table that has entries, the input must ascend from the last of them.
    pub fn append(self, append: bool) -> LoadOptions {
        LoadOptions(LoadPlan { append, ..self.0 })
    }

    /// Sorts even a section that `mdb_dump` wrote. Such a section is refused otherwise if it is out of order,
    /// since its table had a custom comparator. Other input is always sorted, unless it is appended.
    pub fn sort(self, sort: bool) -> LoadOptions {
        LoadOptions(LoadPlan { sort, ..self.0 })
    }

    /// Whether the value of a key that exists is replaced. The default is `true`. Duplicates are always added.
    pub fn overwrite(self, overwrite: bool) -> LoadOptions {
        LoadOptions(LoadPlan { overwrite, ..self.0 })
    }

    /// The longest value, which bounds the memory that one line can take. The default is 4 GiB less one.
    pub fn max_value(self, bytes: usize) -> LoadOptions {
        LoadOptions(LoadPlan { max_value: bytes, ..self.0 })
    }
}

impl WriteTxn<'_> {
    /// Reads a dump into this transaction, creating the tables that it names. A failure changes nothing.
    ///
    /// A fault of the input is [`ErrorKind::BadDump`], with its line. Input in UTF-16 needs the feature `tools`.
    pub fn load(&mut self, input: impl Read, options: LoadOptions) -> Result<Report> {
        let loader = Loader::new(input, &options.0)?;
        self.nested()?.load_and_commit(loader)
    }

    fn load_and_commit(mut self, loader: Loader<'_>) -> Result<Report> {
        let report = loader.run(self.writer()).map_err(|error| match error.kind() {
            ErrorKind::BadDump { .. } => error,
            _ => self.context(None).label(error),
        })?;
        self.commit().map(|()| report)
    }
}

impl Options {
    /// Loads a dump into the database at `path` in one transaction. A failure changes nothing.
    ///
    /// A database that does not exist appears only when it is complete. Its pages are at least as large as
    /// those of the database that was dumped. It is private, unless `file_mode` or `source_file` is set.
    pub fn load(&self, path: impl AsRef<Path>, input: impl Read, options: LoadOptions) -> Result<Report> {
        let (loader, config) = (Loader::new(input, &options.0)?, &self.0);
        let location = Location::new(path.as_ref(), config.single_file)?;
        if !config.create || config.read_only || location.data.symlink_metadata().is_ok() {
            return load_and_close(self.open(path)?, loader);
        }
        let access = config.access_for_stream(&location.data)?;
        let dir = location.data.parent().filter(|dir| !config.single_file && !dir.as_os_str().is_empty());
        let missing = dir.map(Temporary::missing_dirs).unwrap_or_default();
        let made = os::naming(|| dir.map(fs::create_dir_all).transpose());
        let result =
            made.map_err(Error::from).and_then(|_| load_new(config, &location.data, access.clone(), loader));
        result.inspect(|_| access.keep_directories(missing)).map_err(|error| {
            match error.kind() {
                // It names the file under the name that it had while it was written.
                ErrorKind::Io(cause) => Error::from(copy_of(cause)).at(&location.data),
                _ => error,
            }
        })
    }
}

fn copy_of(error: &io::Error) -> io::Error {
    error
        .raw_os_error()
        .map_or_else(|| io::Error::new(error.kind(), error.to_string()), io::Error::from_raw_os_error)
}

fn load_and_close(env: Env, loader: Loader<'_>) -> Result<Report> {
    let report = env.write()?.load_and_commit(loader)?;
    env.close().map(|()| report)
}

/// Loads under another name, so that nobody can open a database that a failure would have to remove.
fn load_new(config: &Config, target: &Path, access: FileAccess, loader: Loader<'_>) -> Result<Report> {
    let staged = Temporary::new(target.with_file_name(format!("loading-{:08x}.tmp", os::random_id() as u32)));
    let dumped = loader
        .page_size()
        .and_then(|bytes| PageSize::new(os::saturate(bytes)).ok())
        .unwrap_or(PageSize::DEFAULT);
    let page_size = PageSize::new(config.page_size)?.bytes().max(dumped.bytes());
    // Windows removes it only once it is closed.
    let lock_file = Temporary::new(lock_path(staged.path()));
    let (env, pending) = os::naming(|| {
        let file_mode = Some(access.first_mode());
        let env = Options(Config { single_file: true, page_size, file_mode, ..config.clone() })
            .open(staged.path())?;
        let _ = fs::remove_file(lock_file.path());
        Ok::<_, Error>((env, PendingFile::adopt(staged, target, access, config.disk.clone())?))
    })?;
    let report = load_and_close(env, loader)?;
    pending.publish()?;
    Ok(report)
}
