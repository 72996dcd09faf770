//! SELinux labels for new files. libguestfs runs without a policy, so they would have none.

use std::collections::{BTreeMap, BTreeSet};

use super::guestfish::Guestfish;
use crate::image::tree::ImagePath;
use crate::support::error::{Context, Result};

const ATTRIBUTE: &str = "security.selinux";

pub fn is_labelled(guestfish: &mut Guestfish) -> Result<bool> {
    Ok(label_of(guestfish, "/etc")?.is_some())
}

/// Gives each path that has no label that of its directory, as a running node does with a new file.
pub fn inherit(guestfish: &mut Guestfish, paths: &BTreeSet<ImagePath>) -> Result<()> {
    let directories = paths.iter().flat_map(ImagePath::ancestors);
    let with_directories: BTreeSet<_> = directories.chain(paths.iter().cloned()).collect();
    let mut labels = BTreeMap::<ImagePath, String>::new();
    for path in with_directories {
        let own = label_of(guestfish, path.as_str())?;
        let inherited = path
            .parent()
            .and_then(|parent| labels.get(&parent).cloned());
        if let (None, Some(label)) = (&own, &inherited) {
            let length = label.len().to_string();
            guestfish
                .ask("lsetxattr", &[ATTRIBUTE, label, &length, path.as_str()])
                .context(|| format!("cannot label {path} for SELinux"))?;
        }
        labels.extend(own.or(inherited).map(|label| (path, label)));
    }
    Ok(())
}

fn label_of(guestfish: &mut Guestfish, path: &str) -> Result<Option<String>> {
    let listing = guestfish.ask("lgetxattrs", &[path])?;
    let name = format!("attrname: {ATTRIBUTE}");
    let mut lines = listing.iter().map(|line| line.trim());
    let value = lines.find(|line| *line == name).and_then(|_| lines.next());
    let label = value.and_then(|line| line.strip_prefix("attrval: "));
    Ok(label.map(|label| label.trim_end_matches("\\x00").to_owned()))
}
