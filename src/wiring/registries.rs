//! `containerd.registries`: each registry's CA as a file of the image, and the composer's instructions.

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use x509_cert::der::pem::{self, LineEnding};

use super::files::put;
use crate::image::tree::{ImagePath, Tree};
use crate::recipe::{LocalPath, RegistryHosts};
use crate::support::error::{Context, Located, Result, error};
use crate::support::text;

const MAX_CA_SIZE: u64 = 4 << 20;

/// Adds the CAs to the data directory, and returns the instructions, which are the same for every schema.
pub(super) fn add(
    tree: &mut Tree,
    registries: &[Located<RegistryHosts>],
    data: &ImagePath,
) -> Result<String> {
    let mut instructions = String::new();
    for registry in registries {
        let name = &registry.name;
        for mirror in &registry.mirrors {
            let address = mirror.as_str().trim_end_matches('/');
            instructions += &format!("mirror {name} {address}\n");
        }
        if let Some(ca) = &registry.ca {
            let path = data.join(&format!("ca.{name}.pem"))?;
            instructions += &format!("ca {name} {path}\n");
            put(tree, path, read_ca(ca)?);
        }
    }
    Ok(instructions)
}

/// The file's certificates as PEM, without the text around them. containerd fails each pull over a file that has none.
pub fn read_ca(ca: &LocalPath) -> Result<String> {
    let name = &ca.written;
    let not_pem = || {
        error!("{name} is not a PEM file of certificates")
            .at(&ca.at)
            .hint("give the CA's certificate; `openssl x509 -inform der` converts a binary one")
    };
    let file = text::read_file(&ca.resolved, MAX_CA_SIZE).at(&ca.at)?;
    if file.text.contains("PRIVATE KEY-----") {
        return Err(error!("{name} holds a private key")
            .at(&ca.at)
            .hint("give a file that has only the certificates"));
    }
    let mut certificates = String::new();
    for certificate in CertificateDer::pem_slice_iter(file.text.as_bytes()) {
        let certificate = certificate.map_err(|_| not_pem())?;
        webpki::anchor_from_trusted_cert(&certificate).map_err(|_| not_pem())?;
        certificates += &pem::encode_string("CERTIFICATE", LineEnding::LF, &certificate)
            .map_err(|_| not_pem())?;
    }
    if certificates.is_empty() {
        return Err(not_pem());
    }
    Ok(certificates)
}
