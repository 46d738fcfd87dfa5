use std::path::Path;

use crate::manual::{pages, root};

/// As GitHub makes it.
fn anchor(heading: &str) -> String {
    let kept = heading.chars().filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    String::from_iter(kept).to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_that_exist() {
    let (pages, mut broken) = (pages(), Vec::new());
    let place = |path: &Path| root().join(path).canonicalize().ok();
    for page in &pages {
        for link in page.links.iter().filter(|link| !link.starts_with("https://")) {
            let (file, heading) = link.split_once('#').unwrap_or((link, ""));
            let from = Path::new(&page.path);
            let target =
                place(&if file.is_empty() { from.into() } else { from.with_file_name(file) });
            let target_page = pages.iter().find(|page| place(page.path.as_ref()) == target);
            let mut headings = target_page.into_iter().flat_map(|page| &page.headings);
            if target.is_none() || !heading.is_empty() && !headings.any(|it| anchor(it) == heading)
            {
                broken.push(format!("{}: {link}", page.path));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_source_path_that_is_named_exists() {
    for page in pages() {
        let is_source =
            |span: &&str| ["src/", "tests/", "benches/"].iter().any(|top| span.starts_with(top));
        for span in page.text.split('`').filter(is_source) {
            let path = span.split([' ', '<']).next().unwrap();
            assert!(root().join(path).exists(), "{}: {path}", page.path);
        }
    }
}

#[test]
fn the_readme_links_to_every_page() {
    let mut pages = pages();
    let readme = pages.remove(pages.iter().position(|page| page.path == "README.md").unwrap());
    for page in pages {
        assert!(readme.links.contains(&page.path), "{}", page.path);
    }
}
