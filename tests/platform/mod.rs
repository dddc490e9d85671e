//! What the tests need of Unix, and its counterpart on Windows.

#![allow(dead_code, unused_imports, reason = "each test program uses a part")]

#[cfg(unix)]
pub use libc::{EEXIST, EFBIG, EIO, ENOENT, ENOSPC, EPIPE};
#[cfg(unix)]
pub use std::os::unix::fs::FileExt;
#[cfg(windows)]
pub use windows::*;

/// The data file's length. Windows cuts no file that is mapped, so there it is the length that closing would leave.
pub fn length(env: &mdbx_store::Env) -> u64 {
    let info = env.info().unwrap();
    if cfg!(windows) { info.pages() * info.page_size() as u64 } else { info.file_size() }
}

#[cfg(windows)]
mod windows {
    use std::fs::File;
    use std::io;

    use windows_sys::Win32::Foundation as codes;

    pub const EEXIST: i32 = codes::ERROR_ALREADY_EXISTS as i32;
    pub const EFBIG: i32 = codes::ERROR_FILE_TOO_LARGE as i32;
    pub const EIO: i32 = codes::ERROR_IO_DEVICE as i32;
    /// Of a directory on the way.
    pub const ENOENT: i32 = codes::ERROR_PATH_NOT_FOUND as i32;
    pub const ENOSPC: i32 = codes::ERROR_DISK_FULL as i32;
    pub const EPIPE: i32 = codes::ERROR_NO_DATA as i32;

    pub trait FileExt {
        fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
        fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
        fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize>;
    }

    impl FileExt for File {
        fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
            let is_whole = std::os::windows::fs::FileExt::seek_read(self, buffer, offset)? == buffer.len();
            if is_whole { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
        }

        fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
            let is_whole = self.write_at(bytes, offset)? == bytes.len();
            if is_whole { Ok(()) } else { Err(io::ErrorKind::WriteZero.into()) }
        }

        fn write_at(&self, bytes: &[u8], offset: u64) -> io::Result<usize> {
            std::os::windows::fs::FileExt::seek_write(self, bytes, offset)
        }
    }
}
