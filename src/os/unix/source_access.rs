//! Giving a file that is made from another no more readers than that one has.

use std::fs::{File, Metadata, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, chown, fchown};
use std::path::{Component, Path, PathBuf};

use super::access::{read_list, write_list};
use crate::os::open_to_read;

const OWNER: u32 = 0o600;
const GROUP: u32 = 0o060;
const OTHERS: u32 = 0o006;

/// Who may use a source file, once the directories on the way to it are considered.
#[derive(Clone, Debug)]
pub struct SourceAccess {
    /// `None` if a directory keeps the owner from the file.
    owner: Option<u32>,
    group: u32,
    mode: u32,
    list: Option<Vec<u8>>,
    /// What every user may do with the source, as the bits of a mode for others.
    everyone: u32,
}

impl SourceAccess {
    /// Reads the access of `file`, which is at `path`, for a new file at `target`. A directory that leads to both is left
    /// out, since it guards the new file too.
    pub fn of(file: &File, path: &Path, target: &Path) -> io::Result<SourceAccess> {
        let metadata = file.metadata()?;
        let (owner, group, mode) = (Some(metadata.uid()), metadata.gid(), metadata.mode() & 0o666 | OWNER);
        let mut access = SourceAccess { owner, group, mode, list: read_list(file)?, everyone: 0 };
        let destination = real_directory_of(target)?;
        let Ok(path) = super::resolve(path) else {
            // Nothing is known of the way to the source.
            return Ok(SourceAccess { mode: OWNER, list: None, ..access });
        };
        let is_shared = |dir: &Path| destination.starts_with(dir);
        for dir in path.ancestors().skip(1).take_while(|dir| !is_shared(dir)) {
            let has_list = open_to_read(dir).and_then(|dir| read_list(&dir)).is_ok_and(|list| list.is_some());
            access.narrow_by_directory(&dir.metadata()?, has_list);
        }
        if access.list.is_none() {
            access.everyone = access.mode >> 3 & access.mode & OTHERS;
        }
        Ok(access)
    }

    fn narrow_by_directory(&mut self, dir: &Metadata, has_list: bool) {
        // A list may single out anyone, and the mode does not show whom.
        let admits = |bits: u32| !has_list && dir.mode() & bits == bits;
        if admits(0o011) {
            return;
        }
        let admits_group = dir.gid() == self.group && admits(0o010);
        if self.owner != Some(dir.uid()) && !admits_group && !has_list {
            self.owner = None;
        }
        // The file's own list may name users whom the directory keeps out, and its mode then says nothing of its group.
        self.mode &= if self.list.take().is_none() && admits_group { OWNER | GROUP } else { OWNER };
    }

    /// Takes away the permissions for the group and for others that `mode` lacks.
    pub fn limited_to(self, mode: u32) -> SourceAccess {
        SourceAccess { mode: self.mode & (mode | OWNER), ..self }
    }

    /// Takes away what the group and others may not do with a second source.
    pub fn narrowed_by(mut self, other: &SourceAccess) -> SourceAccess {
        self.everyone &= other.everyone;
        if (self.group, &self.list) == (other.group, &other.list) {
            return self.limited_to(other.mode);
        }
        let everyone = if other.list.is_some() { 0 } else { other.mode >> 3 & other.mode & OTHERS };
        self.limited_to(everyone << 3 | everyone)
    }

    /// Gives a private file the source's owner, group, list and mode, as far as this process may and nothing is widened.
    pub fn give_to(&self, file: &File) -> io::Result<()> {
        let has_group = fchown(file, None, Some(self.group)).is_ok();
        let mut mode = self.mode;
        if !has_group {
            // Anyone may now be in the file's group or among the others, so both get only what both had.
            let common = mode >> 3 & mode & OTHERS;
            mode = if self.list.is_some() { OWNER } else { OWNER | common << 3 | common };
        }
        if self.everyone != 0 && read_list(file)?.is_some() {
            // The list that the file got from its directory stays, since whomever it names may read the source too. The mode's
            // bits for the group are the upper bound of its entries.
            mode &= OWNER | self.everyone << 3 | self.everyone;
        } else if write_list(file, self.list.as_deref().filter(|_| has_group)).is_err() {
            mode = OWNER;
        }
        match file.set_permissions(Permissions::from_mode(mode)) {
            Ok(()) => {}
            // Some filesystems have no modes. There the file is as open as all others, and stays as it was made.
            Err(error) if super::is_call_denied(&error) => {}
            Err(error) => return Err(error),
        }
        // Only root may give a file away, and it comes last since only the owner may do the rest.
        let _ = fchown(file, self.owner, None);
        Ok(())
    }

    /// Whether [`give_to`](Self::give_to) can give `file`, which this process has just made, to the source's owner.
    #[cfg(feature = "tools")]
    pub fn can_keep_owner(&self, file: &File) -> io::Result<bool> {
        let user = file.metadata()?.uid();
        Ok(user == 0 || self.owner == Some(user))
    }

    /// Whether the mode of `file` allows nothing that the source's does not.
    #[cfg(feature = "tools")]
    pub fn covers(&self, file: &File) -> io::Result<bool> {
        Ok(file.metadata()?.mode() & (GROUP | OTHERS) & !self.mode == 0)
    }

    /// Gives a directory that was made for the new file to the same owner, who must be able to add a lock file to it.
    pub fn give_directory(&self, dir: &Path) {
        let _ = chown(dir, self.owner, Some(self.group));
    }
}

/// The real path of the directory that `target` will be in, once the missing directories on the way have been made.
fn real_directory_of(target: &Path) -> io::Result<PathBuf> {
    let (target, mut real) = (std::path::absolute(target)?, PathBuf::new());
    for part in target.parent().unwrap_or(&target).components() {
        if part == Component::ParentDir {
            real.pop();
        } else {
            real.push(part);
            real = real.canonicalize().unwrap_or(real);
        }
    }
    Ok(real)
}

/// Gives a new file that holds no data the owner and group of its directory, and lets all read it who can reach it.
pub fn share_with_directory(file: &File, dir: &Path) {
    let _ = file.set_permissions(Permissions::from_mode(0o644));
    let _ = dir.metadata().and_then(|dir| fchown(file, Some(dir.uid()), Some(dir.gid())));
}
