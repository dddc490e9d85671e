//! Who may use a file: its access control list. Modes mean nothing here, and a new file gets the list of its directory.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED, ERROR_SUCCESS, LocalFree};
use windows_sys::Win32::Security::Authorization::{GetSecurityInfo, SE_FILE_OBJECT, SetSecurityInfo};
use windows_sys::Win32::Security::{
    ACL, DACL_SECURITY_INFORMATION, EqualSid, GetSecurityDescriptorControl, OBJECT_SECURITY_INFORMATION,
    OWNER_SECURITY_INFORMATION, PROTECTED_DACL_SECURITY_INFORMATION, PSECURITY_DESCRIPTOR, PSID,
    SE_DACL_PROTECTED, UNPROTECTED_DACL_SECURITY_INFORMATION,
};
use windows_sys::Win32::Storage::FileSystem::{READ_CONTROL, WRITE_DAC, WRITE_OWNER};

use super::handle::{check, error, is_among, reopen};

/// The system allocated the descriptor, into which the other two point unless they are null.
struct Security {
    descriptor: PSECURITY_DESCRIPTOR,
    owner: PSID,
    list: *mut ACL,
}

impl Security {
    fn of(file: &File) -> io::Result<Security> {
        let (mut owner, mut list, mut descriptor) = (null_mut(), null_mut(), null_mut());
        // SAFETY: the call takes an open handle, and fills the three pointers.
        status(unsafe {
            GetSecurityInfo(
                file.as_raw_handle(),
                SE_FILE_OBJECT,
                OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
                &mut owner,
                null_mut(),
                &mut list,
                null_mut(),
                &mut descriptor,
            )
        })?;
        Ok(Security { descriptor, owner, list })
    }

    /// Unless a list is protected, the system drops its inherited entries for those of the file that gets it. With
    /// another owner, these would move what the directory grants to `CREATOR OWNER`.
    fn inheritance_for(&self, file: &File) -> io::Result<OBJECT_SECURITY_INFORMATION> {
        let (other, mut control, mut revision) = (Security::of(file)?, 0, 0);
        // SAFETY: both descriptors are alive.
        let is_protected = unsafe {
            check(GetSecurityDescriptorControl(self.descriptor, &mut control, &mut revision))?;
            control & SE_DACL_PROTECTED != 0
                || !self.owner.is_null() && !other.owner.is_null() && EqualSid(self.owner, other.owner) == 0
        };
        Ok(if is_protected {
            PROTECTED_DACL_SECURITY_INFORMATION
        } else {
            UNPROTECTED_DACL_SECURITY_INFORMATION
        })
    }

    fn give(&self, file: &File, right: u32, part: OBJECT_SECURITY_INFORMATION) -> io::Result<()> {
        let file = reopen(file, READ_CONTROL | right, 0)?;
        // SAFETY: the handle is open, and the descriptor is alive.
        status(unsafe {
            SetSecurityInfo(
                file.as_raw_handle(),
                SE_FILE_OBJECT,
                part,
                self.owner,
                null_mut(),
                self.list,
                null_mut(),
            )
        })
    }
}

impl Drop for Security {
    fn drop(&mut self) {
        // SAFETY: nothing else frees it.
        unsafe { LocalFree(self.descriptor) };
    }
}

fn status(code: u32) -> io::Result<()> {
    if code == ERROR_SUCCESS { Ok(()) } else { Err(error(code)) }
}

/// Gives a file the access control list of another, and its owner if this process may give files away.
pub fn copy_access(from: &File, to: &File) -> io::Result<()> {
    let copied = Security::of(from).and_then(|from| {
        from.give(to, WRITE_DAC, DACL_SECURITY_INFORMATION | from.inheritance_for(to)?)?;
        let _ = from.give(to, WRITE_OWNER, OWNER_SECURITY_INFORMATION);
        Ok(())
    });
    // A filesystem that has no such lists.
    copied.or_else(|error| {
        if is_among(&error, &[ERROR_NOT_SUPPORTED, ERROR_INVALID_FUNCTION]) { Ok(()) } else { Err(error) }
    })
}

/// Opens a file to read and write, and creates it if it is missing.
pub fn open_or_create_like(path: &Path, _model: &File, _only_reads: bool) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).open(path)
}

pub fn with_mode(options: &mut OpenOptions, _mode: u32) -> &mut OpenOptions {
    options
}

/// Two lists are not compared here, so no file counts as private enough.
pub fn is_as_private(_: &File, _: &Path, _model: &File) -> io::Result<bool> {
    Ok(false)
}
