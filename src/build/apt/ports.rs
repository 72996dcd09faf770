//! Finds the other archive of a distribution that keeps some architectures apart, as Ubuntu does.

use url::Url;

use super::repository::Repository;
use crate::remote::net::Request;
use crate::support::arch::Arch;
use crate::target::{ArchiveNames, Profile};

/// Adds the archive that serves `arch` to a repository's addresses, to be tried after them.
pub fn add_archive_for(repository: &mut Repository, profile: &Profile, arch: Arch) {
    let other = |address: &Request| {
        Some(Request {
            url: archive_for(&address.url, profile, arch)?,
            ..address.clone()
        })
    };
    let others: Vec<_> = repository.addresses.iter().filter_map(other).collect();
    repository.addresses.extend(others);
}

fn archive_for(listed: &Url, profile: &Profile, arch: Arch) -> Option<Url> {
    let archives = profile.apt_ports.as_ref()?;
    let (from, to) = if archives.architectures.contains(&arch) {
        (&archives.main, &archives.ports)
    } else {
        (&archives.ports, &archives.main)
    };
    let (parent, directory) = listed.path().trim_end_matches('/').rsplit_once('/')?;
    if directory != from.directory {
        return None;
    }
    let mut url = listed.clone();
    url.set_path(&format!("{parent}/{}", to.directory));
    if let Some(host) = other_host(listed, profile, from, to) {
        url.set_host(Some(&host)).ok()?;
        // A login is for its own host alone.
        url.set_password(None).and(url.set_username("")).ok()?;
    }
    Some(url)
}

/// Only the distribution's own hosts are named after their archive. A mirror serves both.
fn other_host(
    listed: &Url,
    profile: &Profile,
    from: &ArchiveNames,
    to: &ArchiveNames,
) -> Option<String> {
    let mut labels: Vec<_> = listed.domain()?.split('.').collect();
    let [.., archive, owner, _] = &mut labels[..] else {
        return None;
    };
    if *owner != profile.name || !from.hosts.iter().any(|host| host == archive) {
        return None;
    }
    *archive = to.hosts.first()?;
    Some(labels.join("."))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_architecture_finds_its_archive() {
        let ubuntu = Profile::named("ubuntu").unwrap();
        for (listed, arch, expected) in [
            (
                "http://me:pw@eu.archive.ubuntu.test/ubuntu/",
                Arch::Arm64,
                Some("http://eu.ports.ubuntu.test/ubuntu-ports"),
            ),
            (
                "http://security.ubuntu.test/ubuntu",
                Arch::Arm64,
                Some("http://ports.ubuntu.test/ubuntu-ports"),
            ),
            (
                "http://ports.ubuntu.test/ubuntu-ports",
                Arch::Amd64,
                Some("http://archive.ubuntu.test/ubuntu"),
            ),
            (
                "http://me:pw@archive.site.test/pub/ubuntu",
                Arch::Arm64,
                Some("http://me:pw@archive.site.test/pub/ubuntu-ports"),
            ),
            ("http://archive.ubuntu.test/ubuntu", Arch::Amd64, None),
            ("http://site.test/packages", Arch::Arm64, None),
        ] {
            let found = archive_for(&listed.parse().unwrap(), ubuntu, arch);
            assert_eq!(found.as_ref().map(Url::as_str), expected, "{listed}");
        }
    }
}
