//! Who may use a file: its access control list. Modes mean nothing here, and a new file gets the list of its directory.

use std::fs::{File, OpenOptions};
use std::io;
use std::os::windows::io::AsRawHandle;
use std::path::Path;
use std::ptr::null_mut;

use windows_sys::Win32::Foundation::{ERROR_INVALID_FUNCTION, ERROR_NOT_SUPPORTED, ERROR_SUCCESS, LocalFree};
use windows_sys::Win32::Security::Authorization::{GetSecurityInfo, SE_FILE_OBJECT, SetSecurityInfo};
use windows_sys::Win32::Security::{
    DACL_SECURITY_INFORMATION, GetSecurityDescriptorControl, OWNER_SECURITY_INFORMATION,
    PROTECTED_DACL_SECURITY_INFORMATION, SE_DACL_PROTECTED, UNPROTECTED_DACL_SECURITY_INFORMATION,
};
use windows_sys::Win32::Storage::FileSystem::{READ_CONTROL, WRITE_DAC, WRITE_OWNER};

use super::handle::{check, error, is_among, reopen};

/// Gives a file the access control list of another, and its owner if this process may give files away.
pub fn copy_access(from: &File, to: &File) -> io::Result<()> {
    let status = |code| if code == ERROR_SUCCESS { Ok(()) } else { Err(error(code)) };
    let (mut owner, mut list, mut descriptor) = (null_mut(), null_mut(), null_mut());
    let (mut control, mut revision) = (0, 0);
    let parts = OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION;
    // SAFETY: the first call allocates a descriptor, into which `owner` and `list` point. It is freed after their last use.
    let copied = unsafe {
        let from = from.as_raw_handle();
        status(GetSecurityInfo(
            from,
            SE_FILE_OBJECT,
            parts,
            &mut owner,
            null_mut(),
            &mut list,
            null_mut(),
            &mut descriptor,
        ))
        .and_then(|()| {
            let set = |right, part| {
                let to = reopen(to, READ_CONTROL | right, 0)?;
                status(SetSecurityInfo(
                    to.as_raw_handle(),
                    SE_FILE_OBJECT,
                    part,
                    owner,
                    null_mut(),
                    list,
                    null_mut(),
                ))
            };
            let copied = check(GetSecurityDescriptorControl(descriptor, &mut control, &mut revision))
                .and_then(|()| {
                    let inheritance = match control & SE_DACL_PROTECTED {
                        0 => UNPROTECTED_DACL_SECURITY_INFORMATION,
                        _ => PROTECTED_DACL_SECURITY_INFORMATION,
                    };
                    set(WRITE_DAC, DACL_SECURITY_INFORMATION | inheritance)
                });
            let _ = set(WRITE_OWNER, OWNER_SECURITY_INFORMATION);
            LocalFree(descriptor);
            copied
        })
    };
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
