//! The README and the pages of docs/, taken apart.

#![allow(dead_code, reason = "each test binary uses a part")]

use std::fs;
use std::path::Path;

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

pub struct Page {
    /// From the repository's root.
    pub path: String,
    pub text: String,
    pub blocks: Vec<Block>,
    pub links: Vec<String>,
    pub headings: Vec<String>,
}

pub struct Block {
    /// What follows the opening fence.
    pub language: String,
    pub code: String,
}

pub struct Command {
    pub line: String,
    /// What a `console` block shows below it.
    pub output: String,
}

pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

pub fn pages() -> Vec<Page> {
    let names = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().file_name());
    let paths = names.map(|name| format!("docs/{}", name.display()));
    paths.filter(|path| path.ends_with(".md")).chain(["README.md".into()]).map(Page::read).collect()
}

impl Page {
    fn read(path: String) -> Self {
        let text = fs::read_to_string(root().join(&path)).unwrap();
        let (mut blocks, mut links, mut headings) = (Vec::new(), Vec::new(), Vec::new());
        let (mut language, mut inside) = (String::new(), String::new());
        for event in Parser::new_ext(&text, Options::ENABLE_TABLES) {
            match event {
                Event::Start(Tag::Link { dest_url, .. }) => links.push(dest_url.into_string()),
                Event::Start(Tag::Heading { .. }) => inside.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    inside.clear();
                    language = match kind {
                        CodeBlockKind::Fenced(language) => language.into_string(),
                        CodeBlockKind::Indented => String::new(),
                    };
                }
                Event::Text(text) | Event::Code(text) => inside += &text,
                Event::End(TagEnd::Heading(_)) => headings.push(inside.clone()),
                Event::End(TagEnd::CodeBlock) => {
                    blocks.push(Block { language: language.clone(), code: inside.clone() });
                }
                _ => {}
            }
        }
        Self { path, text, blocks, links, headings }
    }
}

impl Block {
    /// Each line of a `sh` block, or each line of a `console` block that has a prompt.
    pub fn commands(&self) -> Vec<Command> {
        let command = |line: &str| Command { line: line.into(), output: String::new() };
        let mut commands = Vec::new();
        for line in self.code.lines() {
            match (self.language.as_str(), line.strip_prefix("$ ")) {
                ("sh", _) => commands.push(command(line)),
                ("console", Some(line)) => commands.push(command(line)),
                ("console", None) => {
                    commands.last_mut().expect("a prompt comes first").output +=
                        &format!("{line}\n");
                }
                _ => {}
            }
        }
        commands
    }
}
