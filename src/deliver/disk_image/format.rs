//! The formats of disk images.

use std::path::Path;

use serde::Serialize;

use crate::support::error::{Result, error};

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Format {
    Qcow2,
    Raw,
    Vmdk,
    Vhd,
}

impl Format {
    pub fn of_name(path: &Path) -> Result<Self> {
        let ending = path.extension().unwrap_or_default().to_ascii_lowercase();
        match ending.to_str() {
            Some("qcow2") => Ok(Self::Qcow2),
            Some("raw") => Ok(Self::Raw),
            Some("vmdk") => Ok(Self::Vmdk),
            Some("vhd") => Ok(Self::Vhd),
            _ => Err(error!("the name {} gives no disk format", path.display())
                .hint("end it with `.qcow2`, `.raw`, `.vmdk` or `.vhd`")),
        }
    }

    /// What tells `qemu-img convert` to write this format.
    pub fn arguments(self) -> &'static [&'static str] {
        match self {
            Self::Qcow2 => &["-O", "qcow2"],
            Self::Raw => &["-O", "raw"],
            // This is the kind of VMDK that EC2 and vSphere import.
            Self::Vmdk => &["-O", "vmdk", "-o", "subformat=streamOptimized"],
            // A size that is rounded to whole cylinders would misplace the GPT's backup.
            Self::Vhd => &["-O", "vpc", "-o", "force_size=on"],
        }
    }
}
