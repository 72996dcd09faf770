//! Whether the running node has what a handler requires.

use std::fs;
use std::os::unix::fs::FileTypeExt;
use std::path::Path;

use super::cri::Report;
use crate::extension::manifest::Requires;

/// Every run of digits in a text.
pub fn numbers(text: &str) -> Vec<u64> {
    let runs = text.split(|c: char| !c.is_ascii_digit());
    runs.filter_map(|digits| digits.parse().ok()).collect()
}

/// The first three numbers of `v1.7.24~ds1` or `6.1.0-18-cloud`.
fn version(text: &str) -> Option<[u64; 3]> {
    let mut parts = text
        .trim_start_matches('v')
        .split(|c: char| !c.is_ascii_digit() && c != '.');
    let mut numbers = numbers(parts.next()?).into_iter();
    let major = numbers.next()?;
    Some([
        major,
        numbers.next().unwrap_or(0),
        numbers.next().unwrap_or(0),
    ])
}

fn is_older(found: &str, least: &str) -> bool {
    version(found)
        .zip(version(least))
        .is_some_and(|(found, least)| found < least)
}

fn is_within(found: &str, [first, last]: &[String; 2]) -> bool {
    version(found).is_some() && !is_older(found, first) && !is_older(last, found)
}

fn has_device(path: &str) -> bool {
    let kind = fs::metadata(path).map(|metadata| metadata.file_type());
    kind.is_ok_and(|kind| kind.is_char_device() || kind.is_block_device())
}

/// Distributions create the device ahead of its driver, so only opening it tells.
pub fn can_virtualize() -> bool {
    has_device(KVM) && fs::File::options().read(true).write(true).open(KVM).is_ok()
}

const KVM: &str = "/dev/kvm";

/// Each requirement that does not hold. Without a report, those of the runtime are not judged.
pub fn unmet(requires: &Requires, report: Option<&Report>) -> Vec<String> {
    let mut unmet = Vec::new();
    let system = rustix::system::uname();
    let kernel = system.release().to_string_lossy();
    if let Some(least) = requires
        .kernel
        .as_ref()
        .filter(|least| is_older(&kernel, least))
    {
        unmet.push(format!("it needs Linux {least}, and the node has {kernel}"));
    }
    for device in &requires.devices {
        if !has_device(device.as_str()) || (device.as_str() == KVM && !can_virtualize()) {
            unmet.push(format!(
                "it needs the device {device}, which the node lacks"
            ));
        }
    }
    for (name, least) in &requires.sysctls {
        let text = fs::read_to_string(format!("/proc/sys/{}", name.replace('.', "/")));
        let found = match text.ok().and_then(|text| text.trim().parse::<u64>().ok()) {
            Some(value) if value >= *least => continue,
            Some(value) => value.to_string(),
            None => "no such setting".to_owned(),
        };
        unmet.push(format!(
            "it needs the sysctl {name} to be at least {least}, and the node has {found}"
        ));
    }
    let Some(report) = report else {
        return unmet;
    };
    if report.name == "containerd" {
        unmet.extend(unmet_by_containerd(requires, &report.version));
    }
    let has_selinux = Path::new("/sys/fs/selinux/enforce").exists();
    if requires.no_selinux_labels && has_selinux && report.enables_selinux == Some(true) {
        unmet.push(
            "it refuses the SELinux labels that containerd gives pods: \
             set `containerd.enable_selinux: false` in the recipe"
                .to_owned(),
        );
    }
    unmet
}

fn unmet_by_containerd(requires: &Requires, found: &str) -> Option<String> {
    if let Some(least) = requires
        .containerd
        .as_ref()
        .filter(|least| is_older(found, least))
    {
        return Some(format!(
            "it needs containerd {least}, and the node has {found}"
        ));
    }
    let mut ranges = requires.containerd_except.iter();
    let [first, last] = ranges.find(|range| is_within(found, range))?;
    Some(format!(
        "it does not work with containerd {first} to {last}, and the node has {found}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_distributions_spell_them() {
        let requires = Requires {
            containerd: Some("1.6".into()),
            containerd_except: vec![["2.0.0".into(), "2.0.5".into()]],
            ..Requires::default()
        };
        for (found, is_met) in [
            ("1.5.13", false),
            ("1.6.20~ds1", true),
            ("v1.10.0", true),
            ("v2.0.0", false),
            ("2.0.5-k3s2", false),
            ("v2.0.6", true),
            ("unknown", true),
        ] {
            let unmet = unmet_by_containerd(&requires, found);
            assert_eq!(unmet.is_none(), is_met, "{found}");
        }
        assert!(is_older("4.14.9-300.el7", "4.14.77"));
        assert!(!is_older("5.10-1-cloud", "5.6"));
    }
}
