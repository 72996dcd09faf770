//! SELinux labels for the files of a sysext.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use globset::{GlobBuilder, GlobSetBuilder};
use serde::Deserialize;

use crate::image::tree::{ImagePath, Tree, View, Xattrs};
use crate::support::error::{Result, error};

/// The SELinux types that the distribution's policy gives to files.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FileLabels {
    /// The type of the programs that handlers run, wherever they are.
    runtime: String,
    /// Globs and their types.
    types: Vec<(String, String)>,
    other: String,
}

impl FileLabels {
    /// Labels every node of the tree.
    pub fn apply<'a>(
        &self,
        tree: &mut Tree,
        runtimes: impl Iterator<Item = &'a ImagePath>,
    ) -> Result<()> {
        let runtimes: BTreeSet<_> = runtimes
            .filter_map(|path| Some(tree.locate(path).ok()?.0))
            .collect();
        let invalid = |cause| error!("the profile's labels are not valid: {cause}");
        let mut globs = GlobSetBuilder::new();
        for (glob, _) in &self.types {
            let mut glob = GlobBuilder::new(glob);
            let glob = glob.literal_separator(true).empty_alternates(true);
            globs.add(glob.build().map_err(invalid)?);
        }
        let globs = globs.build().map_err(invalid)?;
        let mut shared: BTreeMap<&str, Arc<Xattrs>> = BTreeMap::new();
        tree.set_xattrs(|path, _| {
            let first = globs.matches(path.as_str()).into_iter().min();
            let name = match first.and_then(|index| self.types.get(index)) {
                _ if runtimes.contains(path) => &self.runtime,
                Some((_, name)) => name,
                None => &self.other,
            };
            let xattrs = shared.entry(name).or_insert_with(|| {
                let label = format!("system_u:object_r:{name}:s0\0");
                Arc::new([("security.selinux".to_owned(), label.into_bytes())].into())
            });
            Some(xattrs.clone())
        });
        Ok(())
    }
}
