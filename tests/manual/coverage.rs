//! Every block of code is of a kind that something checks.

use std::fs;

use crate::manual::{Block, Page, pages, root};

/// The scripts that take a page's recipes out of it, to compile and run them with other clients.
const RECIPE_RUNNERS: [&str; 2] = ["tests/interop/lib.sh", "tests/interop/grpc/lib.sh"];

fn has(file: &str, text: &str) -> bool {
    fs::read_to_string(root().join(file)).unwrap().contains(text)
}

fn is_checked(page: &Page, Block { language, code }: &Block) -> bool {
    let name = page.path.trim_start_matches("docs/").trim_end_matches(".md");
    match language.as_str() {
        "rust" | "rust,no_run" | "rust,test_harness" => {
            has("src/lib.rs", &format!("include_str!(\"../{}\")", page.path))
        }
        // See `sessions` and `commands`.
        "console" | "sh" => true,
        // A diagram.
        "text" if code.contains('─') => true,
        _ => RECIPE_RUNNERS.iter().any(|file| has(file, &format!("recipe {language} {name} "))),
    }
}

#[test]
fn no_block_goes_unchecked() {
    let mut unchecked = Vec::new();
    for page in pages() {
        let blocks = page.blocks.iter().filter(|block| !is_checked(&page, block));
        unchecked.extend(blocks.map(|block| format!("{}: {}", page.path, block.language)));
    }
    assert!(unchecked.is_empty(), "{unchecked:#?}");
}
