//! The fixed names in an output directory.

pub const SBOM: &str = "sbom.spdx.json";
pub const PROVENANCE: &str = "provenance.json";
pub const RUNTIME_CLASSES: &str = "kubernetes/runtimeclasses.yaml";
pub const NODE_LABELS: &str = "kubernetes/node-labels";
/// This key lets a verifier with none of its own tell a damaged signature. It proves nothing else.
pub const SIGNER_KEY: &str = "signatures/signer.pub";
/// This signature covers the whole directory.
pub const SUMS_SIGNATURE: &str = "signatures/SHA256SUMS.sigstore.json";
pub const PROVENANCE_SIGNATURE: &str = "signatures/provenance.sigstore.json";
pub const SBOM_SIGNATURE: &str = "signatures/sbom.sigstore.json";

/// The path in an output directory of a path in its OCI layout.
pub fn in_layout(path: &str) -> String {
    format!("oci/{path}")
}
