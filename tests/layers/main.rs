//! The source keeps to the table in `docs/architecture.md`: what each room may import and touch.

#[path = "../common/tree.rs"]
mod tree;

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

/// Rooms that may not import one that is below them.
const APART: [(&str, &[&str]); 3] = [
    ("client", &["broker", "store", "inspect", "replication"]),
    ("connection", &["store", "disk"]),
    ("server", &["disk"]),
];

const SOCKETS: [&str; 4] = ["server/", "connection/", "client/tcp/", "replication/tcp/"];

/// Words that only some paths may have. `bin/` is a user of the crate, and has its own terminal,
/// input files and clock.
const RESERVED: [(&[&str], &[&str]); 5] = [
    (&["unsafe", "unsafe_code", "libc", "memmap2", "fs2"], &["disk/"]),
    (&["fs"], &["disk/", "bin/", "arbitrary/image.rs"]),
    (
        &["Instant::now", "SystemTime", "Zoned::now", "Timestamp::now"],
        &["time/", "bin/", "sockets"],
    ),
    (&["thread::spawn", "thread::Builder", "thread::sleep"], &["time/", "bin/", "sockets"]),
    (&["tokio", "TcpStream", "TcpListener"], &["bin/", "sockets"]),
];

fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

/// The rooms in each row of the table, from the top.
fn floors() -> Vec<Vec<String>> {
    let page = read("docs/architecture.md");
    let rows = page.lines().skip_while(|line| !line.starts_with("| `src/` |")).skip(2);
    let names = |row: &str| {
        let cell = row.split('|').nth(1).unwrap();
        cell.split('`').skip(1).step_by(2).map(|name| room_of(name).into()).collect()
    };
    rows.take_while(|row| row.starts_with('|')).map(names).collect()
}

fn room_of(path: &str) -> &str {
    path.split(['/', '.']).next().unwrap()
}

/// The path within `src/` and the text of each file but `lib.rs` and those of tests.
fn sources() -> Vec<(String, String)> {
    let src = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let within =
        |file: &Path| file.strip_prefix(&src).unwrap().to_str().unwrap().replace('\\', "/");
    let files = tree::files_under(&src).into_iter().map(|file| (within(&file), read(file)));
    files.filter(|(path, _)| path != "lib.rs" && !path.contains("/tests/")).collect()
}

/// Without comments and the tests at the end.
fn code_of(text: &str) -> String {
    let lines = text.lines().take_while(|line| *line != "mod tests {");
    Vec::from_iter(lines.filter(|line| !line.trim_start().starts_with("//"))).join("\n")
}

fn is_in_name(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

/// What follows each occurrence of `words` that is not part of a longer name.
fn after<'a>(code: &'a str, words: &'a str) -> impl Iterator<Item = &'a str> {
    let around = code.match_indices(words).map(|(at, _)| (&code[..at], &code[at + words.len()..]));
    around
        .filter(|(before, rest)| !before.ends_with(is_in_name) && !rest.starts_with(is_in_name))
        .map(|(_, rest)| rest)
}

/// The first name of each path that starts at the crate's root. A list in braces counts as "".
fn imports<'a>(path: &str, code: &'a str) -> BTreeSet<&'a str> {
    let depth = path.trim_end_matches("/mod.rs").split('/').count();
    let climb = vec!["super"; depth].join("::");
    let starts = ["crate", &climb].map(|root| Vec::from_iter(after(code, root).map(str::len)));
    let paths =
        starts.concat().into_iter().filter_map(|len| code[code.len() - len..].strip_prefix("::"));
    paths.map(|rest| rest.split(|c| !is_in_name(c)).next().unwrap()).collect()
}

fn breaches(floors: &[Vec<String>], path: &str, text: &str) -> Vec<String> {
    let floor_of = |room: &str| floors.iter().position(|floor| floor.iter().any(|own| own == room));
    let (room, code) = (room_of(path), code_of(text));
    let Some(floor) = floor_of(room) else { return vec![format!("{path} is in no room")] };

    let may_import = |other: &str| match room {
        // Its `crate` is the binary.
        "bin" => true,
        // It may use what the root exports.
        "arbitrary" if floor_of(other).is_none() => true,
        _ if APART.iter().any(|(own, apart)| *own == room && apart.contains(&other)) => false,
        _ => floor_of(other).is_some_and(|other| other >= floor),
    };
    let is_within = |place: &&str| match *place {
        "sockets" => SOCKETS.iter().any(|place| path.starts_with(place)),
        place => path.starts_with(place),
    };
    let forbidden = RESERVED.iter().filter(|(_, places)| !places.iter().any(is_within));
    let words =
        forbidden.flat_map(|(words, _)| *words).filter(|word| after(&code, word).count() > 0);
    let imported = imports(path, &code).into_iter().filter(|other| !may_import(other));
    (imported.map(|other| format!("{path} imports crate::{other}")))
        .chain(words.map(|word| format!("{path} uses {word}")))
        .collect()
}

#[test]
fn every_file_keeps_to_its_room() {
    let (floors, sources) = (floors(), sources());
    let found = sources.iter().flat_map(|(path, text)| breaches(&floors, path, text));
    assert_eq!(Vec::from_iter(found), [""; 0]);

    let listed = BTreeSet::from_iter(floors.iter().flatten().map(String::as_str));
    assert_eq!(BTreeSet::from_iter(sources.iter().map(|(path, _)| room_of(path))), listed);
}

#[test]
fn each_kind_of_breach_is_found() {
    for (path, text, breach) in [
        ("store/a.rs", "use crate::broker::Broker;", "imports crate::broker"),
        ("store/a.rs", "use crate::Broker;", "imports crate::Broker"),
        ("store/a.rs", "use crate::{broker::Broker};", "imports crate::"),
        ("store/a.rs", "use super::super::broker;", "imports crate::broker"),
        ("store/mod.rs", "use super::broker;", "imports crate::broker"),
        ("client/a.rs", "fn f(_: crate::store::Receipt) {}", "imports crate::store"),
        ("store/a.rs", "use std::{fs, io};", "uses fs"),
        ("store/a.rs", "#[allow(unsafe_code)]", "uses unsafe_code"),
        ("client/a.rs", "Instant::now()", "uses Instant::now"),
        ("broker/a.rs", "std::thread::spawn(work)", "uses thread::spawn"),
        ("attic.rs", "", "is in no room"),
    ] {
        assert_eq!(breaches(&floors(), path, text), [format!("{path} {breach}")]);
    }
}
