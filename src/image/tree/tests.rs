//! Generated trees, compared with a model and with the kernel.

use std::collections::BTreeMap;
use std::fs;

use proptest::prelude::*;

use super::*;

/// Few names, so that paths collide, with characters that sort on both sides of `/`.
fn parts() -> impl Strategy<Value = Vec<&'static str>> {
    prop::collection::vec(
        prop::sample::select(&["a", "a-", "a.b", "a0", "é"][..]),
        1..4,
    )
}

/// A file's text, or `None` for a directory.
type Model = BTreeMap<Vec<&'static str>, Option<String>>;

/// Returns whether anything else was in the way.
fn put(model: &mut Model, path: &[&'static str], value: Option<String>) -> bool {
    let differs = model.get(path).is_some_and(|earlier| *earlier != value);
    if differs {
        model.retain(|other, _| !other.starts_with(path));
    }
    model.insert(path.to_vec(), value);
    differs
}

fn path_of(parts: &[&str]) -> ImagePath {
    parts.join("/").parse().unwrap()
}

proptest! {
    #![proptest_config(crate::support::seeded::config())]

    #[test]
    fn the_later_node_wins_and_each_loss_is_a_conflict(
        steps in prop::collection::vec((parts(), prop::option::of("[xy]")), 0..30),
    ) {
        let (mut tree, mut model, mut losses) = (Tree::new(), Model::from([(vec![], None)]), 0);
        for (path, text) in steps {
            tree.insert(path_of(&path), match &text {
                Some(text) => TreeNode::file(Content::from_bytes(&**text), Mode::FILE, Origin::Wiring),
                None => TreeNode::directory(Origin::Wiring),
            });
            for depth in 1..path.len() {
                losses += usize::from(put(&mut model, &path[..depth], None));
            }
            losses += usize::from(put(&mut model, &path, text));
        }
        let text = |content: &Content| String::from_utf8(content.block(0).unwrap()).unwrap();
        let found = tree.iter().map(|(path, node)| (path.clone(), node.content().map(text)));
        let expected = model.iter().map(|(path, text)| (path_of(path), text.clone()));
        prop_assert_eq!(Vec::from_iter(found), Vec::from_iter(expected));
        prop_assert_eq!(tree.conflicts().len(), losses);
        for parent in model.keys() {
            let children = model.keys().filter(|path| path.split_last().is_some_and(|(_, up)| up == parent));
            prop_assert_eq!(
                Vec::from_iter(tree.children(&path_of(parent)).map(|(path, _)| path.clone())),
                Vec::from_iter(children.map(|path| path_of(path)))
            );
        }
    }

    #[test]
    fn no_text_gives_a_path_that_leaves_the_root(text in "[a./\\x00]{0,12}") {
        let is_harmful = text.contains('\0') || text.split('/').any(|part| part == "..");
        let path = text.parse::<ImagePath>();
        prop_assert_eq!(path.is_err(), is_harmful);
        if let Ok(path) = path {
            let normal = std::path::PathBuf::from_iter(std::path::Path::new("/").join(&text).components());
            prop_assert_eq!(Some(path.as_str()), normal.to_str());
        }
    }

    #[test]
    fn links_lead_where_the_kernel_follows_them(
        links in prop::collection::btree_map("(a/)?(b/)?[xyz]", "([abxyz]|\\.\\.)(/([abxyz]|\\.\\.)){0,2}", 1..8),
    ) {
        let scratch = tempfile::tempdir().unwrap();
        let root = scratch.path().canonicalize().unwrap();
        // So deep that no `..` reaches the root, where the two would rightly differ.
        let top = "top/".repeat(20);
        let mut tree = Tree::new();
        for directory in ["a/b", "b"].map(|name| format!("{top}{name}")) {
            fs::create_dir_all(root.join(&directory)).unwrap();
            tree.insert(directory.parse().unwrap(), TreeNode::directory(Origin::Wiring));
        }
        for (name, target) in &links {
            let name = format!("{top}{name}");
            std::os::unix::fs::symlink(target, root.join(&name)).unwrap();
            tree.insert(name.parse().unwrap(), TreeNode::symlink(target.parse().unwrap(), Origin::Wiring));
        }
        for name in links.keys().map(|name| format!("{top}{name}")) {
            let ours = view::follow(&ImagePath::root(), &name, |path| tree.entry(path));
            match root.join(&name).canonicalize() {
                Ok(theirs) => prop_assert_eq!(root.join(ours.unwrap().relative()), theirs),
                Err(cause) => prop_assert!(cause.kind() == std::io::ErrorKind::NotFound || ours.is_err()),
            }
        }
    }
}
