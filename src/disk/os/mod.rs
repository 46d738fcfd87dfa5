//! The calls that differ between operating systems.

#[cfg(target_vendor = "apple")]
mod apple;
#[cfg(target_os = "linux")]
mod linux;
#[cfg(not(target_os = "linux"))]
mod portable;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(target_os = "linux")]
pub(super) use linux::*;
#[cfg(not(target_os = "linux"))]
pub(super) use portable::*;
#[cfg(unix)]
pub(super) use unix::*;
#[cfg(windows)]
pub(super) use windows::*;

#[cfg(target_vendor = "apple")]
pub(super) use apple::{allocate, sync};

#[cfg(target_os = "openbsd")]
compile_error!(
    "pocketmq reads through maps what it writes with `pwrite`, which OpenBSD keeps apart"
);

/// Repeats a call that a signal interrupted, and turns -1 into its error.
#[cfg(any(target_os = "linux", target_vendor = "apple"))]
fn call<T: PartialEq + From<i8>>(mut system_call: impl FnMut() -> T) -> std::io::Result<T> {
    loop {
        let result = system_call();
        if result != T::from(-1) {
            return Ok(result);
        }
        let error = std::io::Error::last_os_error();
        if error.kind() != std::io::ErrorKind::Interrupted {
            return Err(error);
        }
    }
}
