//! Finding messages by offset, position, time and key. Every message is checksummed as it is read.

mod by_key;
mod by_offset;
mod by_position;
mod by_time;

pub use by_key::{KeyPage, KeyQuery};
pub use by_offset::{GetResult, GetStatus};

use super::ReadError;
use super::engine::Engine;

impl Engine {
    #[inline]
    pub(super) fn check_readable(&self) -> Result<(), ReadError> {
        if !self.health.is_readable() {
            return Err(ReadError::Closed);
        }
        Ok(self.files.dir.disk.check_connected(&self.files.dir.root)?)
    }
}
