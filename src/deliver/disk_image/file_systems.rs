//! Finding a disk's root, and mounting what its fstab lists, inside libguestfs.
//!
//! libguestfs's own inspection takes as long again as its start, and passes over `PARTUUID=` in silence.

use std::collections::BTreeMap;

use super::guestfish::Guestfish;
use crate::image::tree::ImagePath;
use crate::support::error::{Result, error};

/// Where the installer writes.
pub const STATE_DIRECTORIES: [&str; 4] = [
    "/etc/extensions",
    "/etc/systemd",
    "/var/lib/extensions",
    "/var/lib/nodegraft",
];
/// Where a copy writes. Otherwise these are mounted read-only, since dm-verity may guard them.
const PROGRAM_DIRECTORIES: [&str; 2] = ["/usr", "/opt"];

/// The free bytes at each of the node's mount points, or `None` where the disk does not have the file system.
pub type FreeSpace = BTreeMap<ImagePath, Option<u64>>;

/// A line of an fstab.
#[derive(Debug, PartialEq)]
struct Mount {
    /// Its name inside libguestfs. A tmpfs, a bind mount or a share has none.
    device: Option<String>,
    /// The option that chooses a btrfs subvolume.
    subvolume: Option<String>,
}

pub fn mount_all(guestfish: &mut Guestfish, changes_programs: bool) -> Result<FreeSpace> {
    let root = find_root(guestfish)?;
    guestfish.ask("mount", &[&root, "/"])?;
    let fstab = if guestfish.holds("is-file", &["/etc/fstab", "followsymlinks:true"])? {
        guestfish.ask("cat", &["/etc/fstab"])?
    } else {
        Vec::new()
    };
    let mounts: BTreeMap<_, _> = fstab.iter().filter_map(|line| parse(line)).collect();

    let mut free_space = FreeSpace::from([(ImagePath::root(), Some(free_bytes(guestfish, "/")?))]);
    for (point, mount) in mounts.into_iter().filter(|(point, _)| is_looked_at(point)) {
        let is_guarded = !changes_programs && holds_programs(&point);
        let mut options = vec![if is_guarded { "ro" } else { "rw" }];
        options.extend(mount.subvolume.as_deref());
        let is_mounted = match &mount.device {
            Some(device) => try_mount(guestfish, &options.join(","), device, point.as_str())?,
            None => false,
        };
        let free = is_mounted.then(|| free_bytes(guestfish, point.as_str()));
        free_space.insert(point, free.transpose()?);
    }
    Ok(free_space)
}

fn find_root(guestfish: &mut Guestfish) -> Result<String> {
    let partitions = guestfish.ask("list-partitions", &[])?;
    let mut roots = roots_among(guestfish, partitions)?;
    if roots.is_empty() {
        // This list is slow to make, and also has logical volumes and btrfs subvolumes.
        let all = guestfish.ask("list-filesystems", &[])?;
        let devices = all.iter().filter_map(|line| line.rsplit_once(": "));
        let devices = devices.map(|(device, _)| device.to_owned());
        roots = roots_among(guestfish, devices.collect())?;
    }
    match &roots[..] {
        [root] => Ok(root.clone()),
        [] => Err(
            error!("libguestfs can mount no file system of it that has /etc and /usr")
                .hint("give the image of a whole machine; encrypted roots, Flatcar and OSTree systems are not supported"),
        ),
        _ => Err(error!("it has several roots: {}", roots.join(", "))),
    }
}

fn roots_among(guestfish: &mut Guestfish, devices: Vec<String>) -> Result<Vec<String>> {
    let mut roots = Vec::new();
    for device in devices {
        if try_mount(guestfish, "ro", &device, "/")? {
            if guestfish.holds("is-dir", &["/etc"])? && guestfish.holds("is-dir", &["/usr"])? {
                roots.push(device);
            }
            guestfish.ask("umount", &["/"])?;
        }
    }
    Ok(roots)
}

/// Says whether the device could be mounted. It may be swap, or on another disk.
fn try_mount(guestfish: &mut Guestfish, options: &str, device: &str, point: &str) -> Result<bool> {
    // The `-` lets guestfish go on after a failure.
    guestfish.ask("-mount-options", &[options, device, point])?;
    let ending = format!(": {point}");
    let mounted = guestfish.ask("mountpoints", &[])?;
    Ok(mounted.iter().any(|line| line.ends_with(&ending)))
}

fn free_bytes(guestfish: &mut Guestfish, point: &str) -> Result<u64> {
    let facts = guestfish.ask("statvfs", &[point])?;
    let fact = |key: &str| {
        let value = facts.iter().find_map(|line| line.strip_prefix(key));
        let value = value.and_then(|value| value.parse::<u64>().ok());
        value.ok_or_else(|| error!("libguestfs does not say how much space {point} has"))
    };
    Ok(fact("bfree: ")?.saturating_mul(fact("frsize: ")?))
}

fn holds_programs(point: &ImagePath) -> bool {
    let mut directories = PROGRAM_DIRECTORIES.iter();
    directories.any(|directory| point.is_within(directory))
}

fn is_looked_at(point: &ImagePath) -> bool {
    let mut directories = STATE_DIRECTORIES.into_iter().map(ImagePath::fixed);
    let holds_state = directories.any(|directory| directory.is_within(point.as_str()));
    !point.is_root() && (holds_state || holds_programs(point))
}

fn parse(line: &str) -> Option<(ImagePath, Mount)> {
    let mut fields = line.split_whitespace();
    let source = fields.next().filter(|source| !source.starts_with('#'))?;
    let point = fields.next()?.parse().ok()?;
    let options = Vec::from_iter(fields.nth(1).unwrap_or_default().split(','));
    let subvolume = options.iter().find(|option| option.starts_with("subvol"));
    let mount = Mount {
        device: device_of(source),
        subvolume: subvolume.map(|option| (*option).to_owned()),
    };
    (!options.contains(&"noauto")).then_some((point, mount))
}

fn device_of(source: &str) -> Option<String> {
    if let Some((key, value)) = source.split_once('=') {
        // udev makes these links inside libguestfs too.
        let name = value.trim_matches('"').replace('/', "\\x2f");
        return Some(format!("/dev/disk/by-{}/{name}", key.to_lowercase()));
    }
    let first_disks = ["/dev/vda", "/dev/xvda", "/dev/nvme0n1p"];
    match first_disks
        .iter()
        .find_map(|disk| source.strip_prefix(disk))
    {
        Some(partition) => Some(format!("/dev/sda{partition}")),
        // The second disk inside libguestfs is its own.
        None if source.starts_with("/dev/sdb") => None,
        None => source.starts_with("/dev/").then(|| source.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_fstab_names_devices_as_the_node_sees_them() {
        let device = |line| parse(line).map(|(_, mount)| mount.device);
        for (line, expected) in [
            (
                "PARTUUID=0a-03 /var ext4",
                Some("/dev/disk/by-partuuid/0a-03"),
            ),
            (
                "LABEL=\"/var\"\t/var/ xfs defaults",
                Some("/dev/disk/by-label/\\x2fvar"),
            ),
            ("/dev/nvme0n1p12 /var xfs", Some("/dev/sda12")),
            (
                "/dev/mapper/node-var /var xfs",
                Some("/dev/mapper/node-var"),
            ),
            ("/dev/sdb /var xfs", None),
            ("tmpfs /var tmpfs", None),
            ("/data/var /var none bind", None),
        ] {
            assert_eq!(device(line), Some(expected.map(String::from)), "{line}");
        }
        for line in ["", " #UUID=1 /var xfs", "UUID=1 /var xfs ro,noauto"] {
            assert_eq!(device(line), None, "{line}");
        }
        let (_, mount) = parse("UUID=1 /var btrfs noatime,subvol=@var 0 0").unwrap();
        assert_eq!(mount.subvolume.as_deref(), Some("subvol=@var"));
    }
}
