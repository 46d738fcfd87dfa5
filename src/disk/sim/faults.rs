//! Watching, failing and stalling a simulated disk's calls.

use std::fmt;
use std::io;
use std::path::Path;
use std::sync::Arc;

use super::{Shared, SimDisk};

/// A kind of call that changes a simulated disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DiskOp {
    /// Making a directory.
    CreateDir,
    /// Making an empty file.
    CreateFile,
    /// Growing or cutting a file.
    SetLen,
    /// Allocating space for part of a file.
    Reserve,
    /// Writing to a file with a system call.
    Write,
    /// A copy into a map. No fault but [`DiskFault::Ignore`] applies, since it is no system call.
    MappedWrite,
    /// Making a file's contents durable.
    SyncFile,
    /// Making a directory's entries durable.
    SyncDir,
    /// Moving a file. The call's path is the new one.
    Rename,
    /// Deleting a file or a directory.
    Remove,
}

/// A call that is about to change a simulated disk.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct DiskCall<'a> {
    /// The disk, as it is before the call.
    pub disk: &'a SimDisk,
    /// What the call does.
    pub op: DiskOp,
    /// The file or directory: for a rename the new name, for an open file the name it was opened by.
    pub path: &'a Path,
    /// The bytes of a write, and otherwise none.
    pub bytes: &'a [u8],
}

/// What goes wrong with one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DiskFault {
    /// `EIO`. A write may have stored some of its bytes. A sync may drop the data and call it
    /// clean, so that later syncs succeed without storing it.
    Io,
    /// `ENOSPC`, with the same effects.
    Full,
    /// The call reports success and does nothing, as if the program had left it out.
    Ignore,
}

impl DiskFault {
    pub(super) fn outcome(self) -> io::Result<()> {
        match self {
            Self::Io => Err(io::Error::other("simulated input/output error")),
            Self::Full => Err(no_space()),
            Self::Ignore => Ok(()),
        }
    }
}

pub(super) fn no_space() -> io::Error {
    io::Error::new(io::ErrorKind::StorageFull, "no space left on the simulated disk")
}

pub(super) type Interceptor = dyn Fn(DiskCall<'_>) -> Option<DiskFault> + Send + Sync;

/// The faults that are waiting to happen.
#[derive(Default)]
pub(super) struct Script {
    pub calls: u64,
    pub at_call: Option<(u64, DiskFault)>,
    pub at_op: Option<(DiskOp, DiskFault)>,
    pub interceptor: Option<Arc<Interceptor>>,
    pub stalls: usize,
    pub stalled_syncs: usize,
}

impl Script {
    /// Counts a system call, and returns the fault that was waiting for it.
    pub fn take_fault(&mut self, op: DiskOp) -> Option<DiskFault> {
        if op == DiskOp::MappedWrite {
            return None;
        }
        self.calls += 1;
        let by_number = self.at_call.take_if(|(number, _)| *number == self.calls);
        let by_op = self.at_op.take_if(|(wanted, _)| *wanted == op);
        by_number.map(|(_, fault)| fault).or(by_op.map(|(_, fault)| fault))
    }
}

/// Holds up every sync of a [`SimDisk`] until it is dropped.
#[must_use = "syncs resume as soon as this is dropped"]
pub struct StalledSyncs(pub(super) Arc<Shared>);

impl StalledSyncs {
    /// Blocks until some thread is held up in a sync.
    pub fn wait_for_sync(&self) {
        self.0
            .changed
            .wait_while(&mut self.0.state.lock(), |state| state.script.stalled_syncs == 0);
    }
}

impl Drop for StalledSyncs {
    fn drop(&mut self) {
        self.0.state.lock().script.stalls -= 1;
        self.0.changed.notify_all();
    }
}

impl fmt::Debug for StalledSyncs {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("StalledSyncs").finish_non_exhaustive()
    }
}
