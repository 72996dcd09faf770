//! The kinds of file that a manifest lists.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(from = "String", into = "String")]
pub enum ArtifactKind {
    Sysext,
    /// The sysext under the second name that Kairos expects.
    KairosSysext,
    RootHash,
    VerityCertificate,
    /// The OCI layout's `index.json`, which tags the image.
    OciLayout,
    /// The image index over all architectures.
    OciIndex,
    /// One architecture's image manifest.
    OciManifest,
    RuntimeClasses,
    NodeLabels,
    Sbom,
    Provenance,
    InstallScript,
    /// Another provisioning file, or a kind that a later version added.
    Other(String),
}

impl ArtifactKind {
    const NAMED: [Self; 12] = [
        Self::Sysext,
        Self::KairosSysext,
        Self::RootHash,
        Self::VerityCertificate,
        Self::OciLayout,
        Self::OciIndex,
        Self::OciManifest,
        Self::RuntimeClasses,
        Self::NodeLabels,
        Self::Sbom,
        Self::Provenance,
        Self::InstallScript,
    ];

    /// The kind as `manifest.json` spells it.
    pub fn name(&self) -> &str {
        match self {
            Self::Sysext => "sysext",
            Self::KairosSysext => "kairos-sysext",
            Self::RootHash => "roothash",
            Self::VerityCertificate => "verity-certificate",
            Self::OciLayout => "oci",
            Self::OciIndex => "oci-index",
            Self::OciManifest => "oci-manifest",
            Self::RuntimeClasses => "runtimeclasses",
            Self::NodeLabels => "node-labels",
            Self::Sbom => "sbom",
            Self::Provenance => "provenance",
            Self::InstallScript => "install.sh",
            Self::Other(name) => name,
        }
    }
}

impl From<&str> for ArtifactKind {
    fn from(name: &str) -> Self {
        let named = Self::NAMED.into_iter().find(|kind| kind.name() == name);
        named.unwrap_or_else(|| Self::Other(name.to_owned()))
    }
}

impl From<String> for ArtifactKind {
    fn from(name: String) -> Self {
        name.as_str().into()
    }
}

impl From<ArtifactKind> for String {
    fn from(kind: ArtifactKind) -> Self {
        kind.name().to_owned()
    }
}
