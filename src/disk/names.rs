//! Topics and groups as file names. Windows refuses `|`, and takes names such as `CON` for devices.
//!
//! No topic or group has the characters that stand in, so the spelling can be undone. It makes only
//! short names longer, so a name that fits stays within the limit.

use std::borrow::Cow;

/// The file name for a checked topic or group name.
pub(crate) fn file_name(name: &str) -> Cow<'_, str> {
    if cfg!(windows) { for_windows(name).into() } else { name.into() }
}

/// The name that [`file_name`] spells so, if there is one.
pub(crate) fn name_in(file: &str) -> Option<Cow<'_, str>> {
    if cfg!(windows) { from_windows(file).map(Cow::Owned) } else { Some(file.into()) }
}

fn for_windows(name: &str) -> String {
    let is_device = matches!(
        name.to_ascii_uppercase().as_bytes(),
        b"CON"
            | b"PRN"
            | b"AUX"
            | b"NUL"
            | [b'C', b'O', b'M', b'0'..=b'9']
            | [b'L', b'P', b'T', b'0'..=b'9']
    );
    if is_device { format!("{name}~") } else { name.replace('|', "!") }
}

fn from_windows(file: &str) -> Option<String> {
    let name = file.strip_suffix('~').unwrap_or(file).replace('!', "|");
    (for_windows(&name) == file).then_some(name)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_names_that_windows_refuses_are_spelled_otherwise() {
        for (name, file) in [
            ("orders", "orders"),
            ("%RETRY%a+b", "%RETRY%a+b"),
            ("a|b|", "a!b!"),
            ("CON", "CON~"),
            ("nul", "nul~"),
            ("Com1", "Com1~"),
            ("LPT9", "LPT9~"),
            ("COM10", "COM10"),
            ("CONSOLE", "CONSOLE"),
        ] {
            assert_eq!(for_windows(name), file);
            assert_eq!(from_windows(file).as_deref(), Some(name));
        }
    }

    #[test]
    fn a_name_has_one_spelling() {
        for file in ["orders~", "CON", "a|b"] {
            assert_eq!(from_windows(file), None);
        }
    }
}
