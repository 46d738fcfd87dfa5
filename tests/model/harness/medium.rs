//! What a run needs of the disk under its store.

use std::path::{Path, PathBuf};

use pocketmq::disk::{Disk, SimDisk};

use super::Stop;

pub trait Medium {
    fn disk(&self) -> Disk;

    /// The store's directory.
    fn root(&self) -> PathBuf;

    /// Every file under `dir`, in order.
    fn files_under(&self, dir: &Path) -> Vec<PathBuf>;

    /// Removes a file, or a directory with all that is in it.
    fn delete(&self, path: &Path);

    /// Cuts the store off, if `stop` is a crash and this disk can have one. Returns whether it did.
    fn crash(&self, stop: Stop) -> bool;
}

impl Medium for SimDisk {
    fn disk(&self) -> Disk {
        self.into()
    }

    fn root(&self) -> PathBuf {
        "store".into()
    }

    fn files_under(&self, dir: &Path) -> Vec<PathBuf> {
        self.files().into_iter().filter(|path| path.starts_with(dir)).collect()
    }

    fn delete(&self, path: &Path) {
        self.remove(path).unwrap();
    }

    fn crash(&self, stop: Stop) -> bool {
        match stop {
            Stop::Kill => self.kill_process(),
            Stop::PowerCut => self.cut_power(),
            Stop::Close | Stop::Drop => return false,
        }
        true
    }
}
