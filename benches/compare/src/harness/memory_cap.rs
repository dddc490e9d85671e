//! A control group that caps one worker's memory, page cache included.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// Below this a process's own heap and stacks may not fit.
const SMALLEST: u64 = 64 << 20;

/// A new group inside the one that this process is in, so all outer limits still hold. Removed on drop.
pub struct MemoryCap(PathBuf);

impl MemoryCap {
    pub fn create(name: &str, bytes: u64) -> Result<MemoryCap> {
        ensure!(bytes >= SMALLEST, "the data is too small at this scale");
        let groups = fs::read_to_string("/proc/self/cgroup").context("no control groups")?;
        let own = |marker| groups.lines().find_map(|line| Some(line.split_once(marker)?.1));
        let (parent, limit) = match own(":memory:") {
            Some(group) => (format!("/sys/fs/cgroup/memory{group}"), "memory.limit_in_bytes"),
            None => (format!("/sys/fs/cgroup{}", own("0::").context("no memory controller")?), "memory.max"),
        };
        let path = Path::new(&parent).join(format!("compare-{}-{name}", std::process::id()));
        fs::create_dir(&path).with_context(|| path.display().to_string())?;
        let cap = MemoryCap(path);
        let limit = cap.0.join(limit);
        ensure!(limit.exists(), "{parent} does not pass on the memory controller");
        fs::write(&limit, bytes.to_string()).with_context(|| limit.display().to_string())?;
        Ok(cap)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Moves the calling process into the group at `path`.
    pub fn join(path: &Path) -> Result<()> {
        fs::write(path.join("cgroup.procs"), std::process::id().to_string())
            .with_context(|| format!("joining {}", path.display()))
    }
}

impl Drop for MemoryCap {
    fn drop(&mut self) {
        if let Err(error) = fs::remove_dir(&self.0) {
            eprintln!("{}: {error}", self.0.display());
        }
    }
}
