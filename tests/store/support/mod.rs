//! What the topics share.

#[path = "../../common/child.rs"]
pub mod child;
mod numbered;
mod probe;
mod rig;
#[path = "../../common/tree.rs"]
mod tree;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use pocketmq::FlushMode;

pub use numbered::*;
pub use probe::{Probe, block_on};
pub use rig::*;

pub use crate::expect::{PATIENCE, assert_says};

pub const BOTH_MODES: [FlushMode; 2] = [FlushMode::Sync, FlushMode::Async];
/// For a wait that cannot succeed.
pub const MOMENT: Duration = Duration::from_millis(5);
pub const SECOND: Duration = Duration::from_secs(1);
pub const YEAR: Duration = Duration::from_secs(365 * 86_400);

/// The bytes of each file, by its path within the store.
pub type Image = BTreeMap<PathBuf, Vec<u8>>;

pub fn image_of(dir: &Path) -> Image {
    let read = |path: PathBuf| (path.strip_prefix(dir).unwrap().into(), fs::read(&path).unwrap());
    tree::files_under(dir).into_iter().map(read).collect()
}

pub fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(name)
}

/// Shows the value when it does not match.
macro_rules! assert_matches {
    ($value:expr, $($pattern:tt)+) => {
        match &$value {
            $($pattern)+ => {}
            other => panic!("{other:?} does not match {}", stringify!($($pattern)+)),
        }
    };
}
pub(crate) use assert_matches;
