//! What each runtime needs of a node, and gVisor's advisories. The facts are data, in `runtimes.toml`.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

use super::DottedVersion;
use crate::image::tree::ImagePath;
use crate::recipe::HandlerKind;

static FACTS: LazyLock<Facts> = LazyLock::new(|| {
    toml::from_str(include_str!("runtimes.toml")).expect("a test reads the built-in facts")
});

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Facts {
    current_gvisor: DottedVersion,
    advisories: Vec<Advisory>,
    needs: Vec<Needs>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Advisory {
    pub id: String,
    pub fixed_in: DottedVersion,
    pub effect: String,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Needs {
    shims: Vec<String>,
    from: Option<DottedVersion>,
    /// The oldest Linux version.
    pub kernel: Option<DottedVersion>,
    /// The oldest containerd version.
    pub containerd: Option<DottedVersion>,
    /// Ranges of containerd versions that do not work, with both ends included.
    pub containerd_except: Vec<[DottedVersion; 2]>,
    pub devices: Vec<ImagePath>,
    pub sysctls: BTreeMap<String, u64>,
    pub no_selinux_labels: bool,
    /// The programs in `gvisor-bin` without which no sandbox starts.
    pub sidecars: Vec<String>,
    /// Whether runsc uses systemd's cgroups by itself where kubelet does.
    pub detects_cgroup_driver: bool,
    /// Whether runsc takes `platform=auto`.
    pub has_automatic_platform: bool,
}

impl Needs {
    /// `release` is that of gVisor, where the handler runs it and it is known.
    pub fn of(kind: &HandlerKind, release: Option<&DottedVersion>) -> Self {
        let shim = kind.runtime_type().rsplit('.').nth(1).unwrap_or_default();
        let family = shim.split('-').next().unwrap_or(shim);
        let fits = |entry: &&Self| {
            let is_new_enough = |from| release.is_some_and(|release| !release.is_before(from));
            (entry.shims.is_empty() || entry.shims.iter().any(|name| name == family))
                && entry.from.as_ref().is_none_or(is_new_enough)
        };
        let mut all = Self::default();
        for entry in FACTS.needs.iter().filter(fits) {
            all.kernel = entry.kernel.clone().or(all.kernel);
            all.containerd = entry.containerd.clone().or(all.containerd);
            all.containerd_except
                .extend_from_slice(&entry.containerd_except);
            all.devices.extend_from_slice(&entry.devices);
            all.sysctls.extend(entry.sysctls.clone());
            all.sidecars.extend_from_slice(&entry.sidecars);
            all.no_selinux_labels |= entry.no_selinux_labels;
            all.detects_cgroup_driver |= entry.detects_cgroup_driver;
            all.has_automatic_platform |= entry.has_automatic_platform;
        }
        all
    }
}

pub fn current_gvisor() -> &'static DottedVersion {
    &FACTS.current_gvisor
}

pub fn gvisor_advisories(release: &DottedVersion) -> impl Iterator<Item = &'static Advisory> {
    FACTS
        .advisories
        .iter()
        .filter(move |advisory| release.is_before(&advisory.fixed_in))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_current_gvisor_has_no_advisory() {
        assert_eq!(gvisor_advisories(current_gvisor()).count(), 0);
    }
}
