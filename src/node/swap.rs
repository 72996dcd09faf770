//! Replacing or removing an extension's image, in a way that can be undone from any point.

use serde::{Deserialize, Serialize};

use super::installed::{Installed, OWN_FOLDER, VOLATILE_FOLDER};
use super::root::{self, Root, incoming, outgoing};
use crate::image::tree::{Entry, ImagePath};
use crate::support::digest::Sha256;
use crate::support::error::{Result, error};
use crate::support::progress::Progress;

/// What systemd reads beside `NAME.raw`. They would not fit another image.
const SIDECARS: [&str; 5] = [
    "verity",
    "roothash",
    "roothash.p7s",
    "usrhash",
    "usrhash.p7s",
];

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Swap {
    /// Where the new image goes.
    pub placed: Option<ImagePath>,
    /// What is set aside until the change is known to be good.
    displaced: Vec<ImagePath>,
    /// The old image's. They leave before it does, and return after it.
    sidecars: Vec<ImagePath>,
    /// The new image's sidecar, and what it holds.
    root_hash: Option<(ImagePath, Sha256)>,
}

impl Swap {
    pub fn installing(
        root: &Root,
        old: &Installed,
        root_hash: Option<Sha256>,
        progress: &dyn Progress,
    ) -> Result<Self> {
        if let Some(mask) = &old.mask {
            let error = error!("the empty folder {mask} masks the extension `{}`", old.name);
            return Err(error.hint("remove that folder first"));
        }
        let mut swap = Self::displacing(root, old)?;
        // A link that has to stay keeps winning, so the image goes where it leads.
        let behind_link = (old.places.first())
            .filter(|place| !root.can_change(place))
            .map(|place| root.view().locate(place));
        let placed = match behind_link.transpose()? {
            Some((target, Entry::File)) => target,
            _ => root.real(&format!("{OWN_FOLDER}/{}.raw", old.name).parse()?)?,
        };
        if !root.can_change(&placed) {
            let error = error!("cannot write {placed}");
            return Err(error.hint("run this as root, with that folder mounted read-write"));
        }
        if root.entry(&placed)? != Entry::Absent && !swap.displaced.contains(&placed) {
            swap.displaced.push(placed.clone());
        }
        let sidecar = root.real(&format!("{OWN_FOLDER}/{}.roothash", old.name).parse()?)?;
        if root.entry(&sidecar)? != Entry::Absent && !swap.sidecars.contains(&sidecar) {
            swap.sidecars.push(sidecar.clone());
        }
        match root_hash {
            Some(hash) if sidecar.parent() == placed.parent() => swap.root_hash = Some((sidecar, hash)),
            Some(_) => progress.warn(&error!(
                "the image will be mounted without dm-verity, since its root hash cannot be put beside the link to it"
            )),
            None => {}
        }
        swap.placed = Some(placed);
        swap.mention_leftovers(root, old, progress)?;
        Ok(swap)
    }

    /// Also takes what provisioning wrote for it: kubelet's settings, its updates and stored versions.
    pub fn removing(root: &Root, old: &Installed, progress: &dyn Progress) -> Result<Self> {
        let mut swap = Self::displacing(root, old)?;
        let name = &old.name;
        let targets = old
            .places
            .iter()
            .flat_map(|place| root.view().locate(place));
        let targets: Vec<_> = targets.map(|(target, _)| target).collect();
        for (path, only_if_used) in [
            (
                format!("/etc/systemd/system/kubelet.service.d/90-nodegraft-{name}.conf"),
                false,
            ),
            (
                format!("/etc/rancher/k3s/config.yaml.d/90-nodegraft-{name}.yaml"),
                false,
            ),
            (
                format!("/etc/rancher/rke2/config.yaml.d/90-nodegraft-{name}.yaml"),
                false,
            ),
            (format!("/etc/sysupdate.{name}.d"), false),
            (format!("/var/lib/nodegraft/images/{name}"), false),
            (format!("/opt/extensions/{name}"), true),
        ] {
            let extra = root.real(&path.parse()?)?;
            let is_used = targets.iter().any(|target| target.is_within(&extra));
            if root.entry(&extra)? != Entry::Absent
                && root.can_change(&extra)
                && (is_used || !only_if_used)
            {
                swap.displaced.retain(|path| !path.is_within(&extra));
                swap.displaced.push(extra);
            }
        }
        swap.mention_leftovers(root, old, progress)?;
        Ok(swap)
    }

    fn mention_leftovers(
        &self,
        root: &Root,
        old: &Installed,
        progress: &dyn Progress,
    ) -> Result<()> {
        for place in &old.places {
            let (target, _) = root.view().locate(place)?;
            if !self.displaced.iter().any(|path| target.is_within(path)) {
                progress.note(&format!(
                    "{place} is a link: the link goes, and {target} stays"
                ));
            }
            if place.is_within(VOLATILE_FOLDER) {
                progress.warn(&error!(
                    "whatever put {place} there may bring it back at the next boot"
                ));
            }
        }
        Ok(())
    }

    fn displacing(root: &Root, old: &Installed) -> Result<Self> {
        let (mut displaced, mut sidecars) = (Vec::new(), Vec::new());
        for place in &old.places {
            let (real, (target, entry)) = (root.real(place)?, root.view().locate(place)?);
            if root.can_change(place) {
                displaced.push(real);
            } else if entry == Entry::File && root.can_change(&target) {
                displaced.push(target);
            } else {
                return Err(error!("cannot change {place}, which holds `{}`", old.name).hint(
                    "run this as root; if that folder is read-only, change the node's own image",
                ));
            }
            let stem = place.as_str().trim_end_matches(".raw");
            for sidecar in SIDECARS.map(|suffix| format!("{stem}.{suffix}")) {
                if root.has(&sidecar) {
                    sidecars.push(root.real(&sidecar.parse()?)?);
                }
            }
        }
        displaced.sort();
        displaced.dedup();
        Ok(Self {
            placed: None,
            displaced,
            sidecars,
            root_hash: None,
        })
    }

    /// The new image must be waiting at [`incoming`]. At no moment is there no image.
    pub fn apply(&self, root: &Root) -> Result<()> {
        for path in &self.sidecars {
            root.rename(path, &outgoing(path)?)?;
        }
        if let Some(placed) = &self.placed {
            if self.displaced.contains(placed) {
                root.remove(&outgoing(placed)?)?;
                root.hard_link(placed, &outgoing(placed)?)?;
            }
            root.rename(&incoming(placed)?, placed)?;
        }
        for path in &self.displaced {
            if Some(path) != self.placed.as_ref() {
                root.rename(path, &outgoing(path)?)?;
            }
        }
        if let Some((path, hash)) = &self.root_hash {
            root.write(path, format!("{hash}\n").as_bytes())?;
        }
        self.sync(root)
    }

    pub fn undo(&self, root: &Root) -> Result<()> {
        if let Some((path, _)) = &self.root_hash
            && (!self.sidecars.contains(path) || root.entry(&outgoing(path)?)? != Entry::Absent)
        {
            root.remove(path)?;
        }
        for path in self.displaced.iter().chain(&self.sidecars) {
            root.rename(&outgoing(path)?, path)?;
        }
        if let Some(placed) = &self.placed {
            root.remove(&incoming(placed)?)?;
            if !self.displaced.contains(placed) {
                root.remove(placed)?;
            }
        }
        self.sync(root)
    }

    /// Drops what was set aside.
    pub fn finish(&self, root: &Root) -> Result<()> {
        (self.displaced.iter().chain(&self.sidecars))
            .try_for_each(|path| root.remove(&outgoing(path)?))
    }

    fn sync(&self, root: &Root) -> Result<()> {
        let mut paths = self.placed.iter().chain(&self.displaced);
        paths.try_for_each(|path| {
            crate::support::error::optional(root::sync_folder_of(&root.file(path)?)).map(drop)
        })
    }
}
