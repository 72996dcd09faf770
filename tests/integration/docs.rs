//! The manual's links lead somewhere.

use std::fs;
use std::path::{Path, PathBuf};

fn pages(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory)
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path());
    paths
        .filter(|path| path.extension() == Some("md".as_ref()))
        .collect()
}

fn anchor(heading: &str) -> String {
    let kept = heading
        .trim_start_matches('#')
        .trim()
        .chars()
        .filter(|c| c.is_alphanumeric() || " -_".contains(*c));
    kept.collect::<String>().to_lowercase().replace(' ', "-")
}

#[test]
fn every_link_has_its_target_and_the_readme_names_every_page() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let readme = fs::read_to_string(root.join("README.md")).unwrap();
    for page in ["", "docs", "docs/guides"]
        .into_iter()
        .flat_map(|directory| pages(&root.join(directory)))
    {
        let name = page.strip_prefix(root).unwrap().display().to_string();
        assert!(
            name == "README.md" || readme.contains(&format!("({name})")),
            "the README lacks {name}"
        );
        let text = fs::read_to_string(&page).unwrap();
        for link in text
            .split("](")
            .skip(1)
            .filter_map(|rest| rest.split(')').next())
            .filter(|link| !link.contains("://"))
        {
            let (file, fragment) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                page.clone()
            } else {
                page.with_file_name(file)
            };
            assert!(target.exists(), "{name}: {link}");
            let has_heading = |text: String| {
                text.lines()
                    .any(|line| line.starts_with('#') && anchor(line) == fragment)
            };
            assert!(
                fragment.is_empty() || fs::read_to_string(target).is_ok_and(has_heading),
                "{name}: {link}"
            );
        }
    }
}
