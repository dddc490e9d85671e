//! The memory limits of the process's control groups on Linux, in version 1 and version 2.
//!
//! Every file is read through the caller's function, which returns no text for a file that is missing.

use std::path::{Path, PathBuf};

/// The names that one version of control groups uses.
struct Version {
    filesystem: &'static str,
    /// Where the hierarchy is taken to be if the process can see no mount of it.
    usual_mount: &'static str,
    limit_files: &'static [&'static str],
    /// The lines of `memory.stat` that count what the kernel cannot simply drop, as it can the page cache.
    held: [&'static str; 2],
}

const V1: Version = Version {
    filesystem: "cgroup",
    usual_mount: "/sys/fs/cgroup/memory",
    limit_files: &["memory.limit_in_bytes"],
    held: ["total_rss", "total_shmem"],
};

/// Past `memory.high` a process is not killed, but it is slowed to a crawl.
const V2: Version = Version {
    filesystem: "cgroup2",
    usual_mount: "/sys/fs/cgroup",
    limit_files: &["memory.max", "memory.high"],
    held: ["anon", "shmem"],
};

/// The limit of one group, which the process shares with all others in or below that group.
pub struct MemoryLimit {
    pub bytes: u64,
    dir: PathBuf,
    version: &'static Version,
}

impl MemoryLimit {
    /// Returns the bytes that the group's processes could still allocate.
    pub fn spare(&self, read: impl Fn(&Path) -> String) -> u64 {
        let stat = read(&self.dir.join("memory.stat"));
        let held = self.version.held.iter().filter_map(|label| number_after(&stat, label));
        held.fold(self.bytes, u64::saturating_sub)
    }
}

/// Returns the limits of the process's group and of all its ancestors that can be seen.
pub fn memory_limits(read: impl Fn(&Path) -> String) -> Vec<MemoryLimit> {
    let (groups, mounts) = (read("/proc/self/cgroup".as_ref()), read("/proc/self/mountinfo".as_ref()));
    let mut limits = Vec::new();
    for (version, group) in groups.lines().filter_map(memory_group) {
        let mounted = mounts.lines().find_map(|line| mounted_at(line, version, group));
        let usual = || (Path::new(version.usual_mount), group.strip_prefix("/").unwrap_or(group));
        let (mount, below) = mounted.unwrap_or_else(usual);
        for dir in below.ancestors().map(|ancestor| mount.join(ancestor)) {
            let stated =
                version.limit_files.iter().filter_map(|file| read(&dir.join(file)).trim().parse().ok());
            limits.extend(stated.min().map(|bytes| MemoryLimit { bytes, dir, version }));
        }
    }
    limits
}

/// Parses a line of `/proc/self/cgroup`, and returns its group if that can limit memory.
fn memory_group(line: &str) -> Option<(&'static Version, &Path)> {
    let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
    let version = if controllers.is_empty() { &V2 } else { lists_memory(controllers).then_some(&V1)? };
    Some((version, Path::new(group)))
}

/// Parses a line of `/proc/self/mountinfo`. If that mount shows `group`, it returns the mount point and the group's
/// path below it. A container often has only its own part of the hierarchy mounted.
fn mounted_at<'t>(line: &'t str, version: &Version, group: &'t Path) -> Option<(&'t Path, &'t Path)> {
    let (mount, filesystem) = line.split_once(" - ")?;
    let (mut mount, mut filesystem) = (mount.split(' ').skip(3), filesystem.split(' '));
    let (root, point, kind, options) = (mount.next()?, mount.next()?, filesystem.next()?, filesystem.nth(1)?);
    let has_memory = kind == version.filesystem && (kind == V2.filesystem || lists_memory(options));
    Some((Path::new(point), group.strip_prefix(root).ok().filter(|_| has_memory)?))
}

fn lists_memory(list: &str) -> bool {
    list.split(',').any(|name| name == "memory")
}

/// Returns the number that follows `label` on the line that starts with that word.
pub fn number_after(text: &str, label: &str) -> Option<u64> {
    text.lines().find_map(|line| {
        let mut words = line.split_ascii_whitespace();
        (words.next()? == label).then(|| words.next()?.parse().ok())?
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns each limit and what is left of it, on a machine that has these files.
    fn limits(files: &[(&str, &str)]) -> Vec<(u64, u64)> {
        let read = |path: &Path| {
            files
                .iter()
                .find(|(name, _)| path == *name)
                .map_or_else(String::new, |(_, text)| text.to_string())
        };
        memory_limits(read).iter().map(|limit| (limit.bytes, limit.spare(read))).collect()
    }

    #[test]
    fn an_ancestor_limits_a_group_of_version_2() {
        let files = [
            ("/proc/self/cgroup", "0::/pod/app/worker\n"),
            (
                "/proc/self/mountinfo",
                "1 0 8:1 / / rw - ext4 /dev/sda rw\n2 1 0:9 / /cg rw shared:4 - cgroup2 none rw\n",
            ),
            ("/cg/pod/app/worker/memory.max", "max\n"),
            ("/cg/pod/app/memory.max", "900\n"),
            ("/cg/pod/app/memory.high", "800\n"),
            ("/cg/pod/memory.max", "1000\n"),
            ("/cg/pod/memory.stat", "anon_thp 1\nanon 600\nfile 300\nshmem 50\n"),
        ];
        assert_eq!(limits(&files), [(800, 800), (1000, 350)]);
    }

    #[test]
    fn a_container_of_version_1_finds_its_group_at_the_mount_point() {
        let mounts = "1 0 0:8 /box/7 /cg/pids rw - cgroup none rw,pids\n2 0 0:9 /box/7 /cg/both rw - cgroup none rw,cpu,memory\n";
        let files = [
            ("/proc/self/cgroup", "5:pids:/box/7\n4:cpu,memory:/box/7/job\n"),
            ("/proc/self/mountinfo", mounts),
            ("/cg/both/job/memory.limit_in_bytes", "700\n"),
            ("/cg/both/memory.limit_in_bytes", "500\n"),
            ("/cg/both/memory.stat", "rss 1\ntotal_rss 600\n"),
        ];
        assert_eq!(limits(&files), [(700, 700), (500, 0)]);
    }

    #[test]
    fn the_usual_place_is_tried_if_no_mount_is_listed() {
        assert_eq!(
            limits(&[("/proc/self/cgroup", "0::/a\n"), ("/sys/fs/cgroup/memory.max", "64\n")]),
            [(64, 64)]
        );
        assert_eq!(limits(&[]), []);
    }
}
