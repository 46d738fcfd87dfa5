//! A directory's files, held in memory.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use crate::disk::SimDisk;

/// The files of a directory.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Image {
    /// Each file's bytes, by its path within the directory.
    pub files: BTreeMap<PathBuf, Vec<u8>>,
}

impl Image {
    /// The files that lie under `root` on a simulated disk.
    pub fn from_sim(disk: &SimDisk, root: impl AsRef<Path>) -> Self {
        let root = root.as_ref().strip_prefix("/").unwrap_or(root.as_ref());
        let read = |path: PathBuf| {
            Some((path.strip_prefix(root).ok()?.to_owned(), disk.read_file(&path).ok()?))
        };
        Self { files: disk.files().into_iter().filter_map(read).collect() }
    }

    /// Puts the files under `root` on a simulated disk.
    ///
    /// # Errors
    /// As [`SimDisk::write_file`].
    pub fn write_to_sim(&self, disk: &SimDisk, root: impl AsRef<Path>) -> io::Result<()> {
        let root = root.as_ref();
        self.files.iter().try_for_each(|(path, bytes)| disk.write_file(root.join(path), bytes))
    }

    /// Puts the files in a real folder, which is made if it is missing.
    ///
    /// # Errors
    /// If the folder is not empty, or a write fails.
    pub fn write_to(&self, root: impl AsRef<Path>) -> io::Result<()> {
        let root = root.as_ref();
        fs::create_dir_all(root)?;
        if fs::read_dir(root)?.next().is_some() {
            let message = format!("{} is not empty", root.display());
            return Err(io::Error::new(io::ErrorKind::DirectoryNotEmpty, message));
        }
        for (path, bytes) in &self.files {
            let path = root.join(path);
            fs::create_dir_all(path.parent().unwrap_or(root))?;
            fs::File::create_new(path)?.write_all(bytes)?;
        }
        Ok(())
    }
}

/// Lists the files with their lengths.
impl fmt::Debug for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.files.iter().map(|(path, bytes)| (path, bytes.len()))).finish()
    }
}
