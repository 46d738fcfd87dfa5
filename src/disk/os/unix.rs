//! What all Unix systems share.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

pub fn read_at(file: &File, offset: u64, buffer: &mut [u8]) -> io::Result<usize> {
    file.read_at(buffer, offset)
}

pub fn write_at(file: &File, offset: u64, bytes: &[u8]) -> io::Result<usize> {
    file.write_at(bytes, offset)
}

#[cfg(not(target_vendor = "apple"))]
pub fn sync(file: &File) -> io::Result<()> {
    file.sync_data()
}

/// Here the caller's look at the free space is all that can be done.
#[cfg(not(any(target_os = "linux", target_vendor = "apple")))]
pub fn allocate(_: &File, _: std::ops::Range<u64>) -> io::Result<()> {
    Ok(())
}

pub fn rename(from: &Path, to: &Path) -> io::Result<()> {
    fs::rename(from, to)
}

/// A map keeps the bytes of a file that has no name any more.
pub fn remove_mapped_file(path: &Path, _aside: &Path) -> io::Result<()> {
    fs::remove_file(path)
}

pub struct Dir(File);

impl Dir {
    pub fn open(path: &Path) -> io::Result<Self> {
        File::open(path).map(Self)
    }

    pub fn sync(&self) -> io::Result<()> {
        if cfg!(target_vendor = "apple") { super::sync(&self.0) } else { self.0.sync_all() }
    }
}
