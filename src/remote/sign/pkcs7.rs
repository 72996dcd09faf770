//! Signatures of dm-verity root hashes, and the certificates by which a node trusts them.

use std::collections::BTreeMap;
use std::path::Path;

use cms::cert::{CertificateChoices, IssuerAndSerialNumber};
use cms::content_info::{CmsVersion, ContentInfo};
use cms::signed_data::{
    CertificateSet, EncapsulatedContentInfo, SignedData, SignerIdentifier, SignerInfo, SignerInfos,
};
use x509_cert::Certificate;
use x509_cert::der::asn1::{ObjectIdentifier, OctetString};
use x509_cert::der::pem::LineEnding;
use x509_cert::der::{Any, Decode, Encode, EncodePem};
use x509_cert::spki::AlgorithmIdentifierOwned;

use super::key::{PrivateKey, PublicKey};
use super::key_file::{self, Block};
use crate::image::format::verity::Signature;
use crate::image::tree::{ImagePath, View};
use crate::support::digest::Sha256;
use crate::support::error::{Result, error};

const DATA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.7.1");
const SIGNED_DATA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.7.2");
const MESSAGE_DIGEST: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.4");
const SHA256: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.16.840.1.101.3.4.2.1");
const RSA: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.1.1");
const ECDSA_WITH_SHA256: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.10045.4.3.2");

/// Where systemd looks for certificates. A name in an earlier directory hides that name in later ones.
const CERTIFICATE_DIRECTORIES: [&str; 4] = [
    "/etc/verity.d",
    "/run/verity.d",
    "/usr/local/lib/verity.d",
    "/usr/lib/verity.d",
];
const CERTIFICATE_LIMIT: u64 = 1 << 20;
const HOW_TO_MAKE: &str = "`openssl req -x509 -key KEY -subj /CN=NAME -days 3650 -out verity.crt` makes a certificate for a key";

/// A private key and its certificate.
pub struct VeritySigner {
    key: PrivateKey,
    certificate: Certificate,
}

impl VeritySigner {
    /// The command line gives both files or neither.
    pub fn load_if_given(key: Option<&Path>, certificate: Option<&Path>) -> Result<Option<Self>> {
        key.zip(certificate)
            .map(|(key, certificate)| Self::load(key, certificate))
            .transpose()
    }

    fn load(key_path: &Path, certificate_path: &Path) -> Result<Self> {
        let key = PrivateKey::load(key_path)?;
        let certificate = key_file::load(certificate_path, parse_certificate)?;
        if public_key(&certificate).ok() != Some(key.public()?) {
            let (key, certificate) = (key_path.display(), certificate_path.display());
            return Err(
                error!("the certificate {certificate} is not for the key {key}")
                    .hint(format!("name the key's own certificate; {HOW_TO_MAKE}")),
            );
        }
        Ok(Self { key, certificate })
    }

    /// The certificate that a node must have in `verity.d`.
    pub fn certificate_pem(&self) -> Result<String> {
        Ok(self.certificate.to_pem(LineEnding::LF)?)
    }

    /// The signature has no signed attributes, and so no time, which makes it reproducible.
    pub fn sign(&self, root_hash: Sha256) -> Result<Signature> {
        let algorithm = |oid, parameters| AlgorithmIdentifierOwned { oid, parameters };
        let digest_alg = algorithm(SHA256, Some(Any::null()));
        let signer = SignerInfo {
            version: CmsVersion::V1,
            sid: identifier(&self.certificate),
            digest_alg: digest_alg.clone(),
            signed_attrs: None,
            signature_algorithm: match self.key {
                PrivateKey::Rsa(_) => algorithm(RSA, Some(Any::null())),
                PrivateKey::P256(_) => algorithm(ECDSA_WITH_SHA256, None),
            },
            signature: OctetString::new(self.key.sign(message_digest(root_hash))?)?,
            unsigned_attrs: None,
        };
        let certificate = CertificateChoices::Certificate(self.certificate.clone());
        let signed = SignedData {
            version: CmsVersion::V1,
            digest_algorithms: [digest_alg].try_into()?,
            encap_content_info: EncapsulatedContentInfo {
                econtent_type: DATA,
                econtent: None,
            },
            certificates: Some(CertificateSet([certificate].try_into()?)),
            crls: None,
            signer_infos: SignerInfos([signer].try_into()?),
        };
        let content = ContentInfo {
            content_type: SIGNED_DATA,
            content: Any::encode_from(&signed)?,
        };
        Ok(Signature {
            pkcs7: content.to_der()?,
            certificate: Some(Sha256::of(self.certificate.to_der()?)),
        })
    }
}

/// Whether systemd would accept the signature by the certificates in `root`'s `verity.d`.
/// The kernel's keyrings are not asked, and only SHA-256 with RSA or P-256 is understood.
pub fn root_trusts(root: &dyn View, root_hash: Sha256, signature: &Signature) -> Result<bool> {
    let mut files = BTreeMap::new();
    for directory in CERTIFICATE_DIRECTORIES {
        for path in root.list(&ImagePath::fixed(directory))? {
            if path.name().ends_with(".crt") && !path.name().starts_with('.') {
                files.entry(path.name().to_owned()).or_insert(path);
            }
        }
    }
    // Like systemd, this reads one certificate from each file, and skips a file that has none.
    let read = |path| {
        let bytes = root.read(path, CERTIFICATE_LIMIT).ok()??;
        parse_certificate(&String::from_utf8_lossy(&bytes)).ok()
    };
    let certificates: Vec<_> = files.values().filter_map(read).collect();
    let signed = signed_data(signature);
    Ok(signed.is_some_and(|signed| verifies(&signed, root_hash, &certificates)))
}

/// Verifies the signature against the certificate that it carries, which shows that it is undamaged
/// but not who made it. Returns `None` if it carries no certificate that nodegraft can read.
pub fn is_intact(root_hash: Sha256, signature: &Signature) -> Option<bool> {
    let Some(signed) = signed_data(signature) else {
        return Some(false);
    };
    let carried = signed.certificates.iter().flat_map(|set| set.0.iter());
    let certificates: Vec<_> = carried
        .filter_map(|choice| match choice {
            CertificateChoices::Certificate(certificate) => Some(certificate.clone()),
            _ => None,
        })
        .filter(|certificate| public_key(certificate).is_ok())
        .collect();
    (!certificates.is_empty()).then(|| verifies(&signed, root_hash, &certificates))
}

fn signed_data(signature: &Signature) -> Option<SignedData> {
    let content = ContentInfo::from_der(&signature.pkcs7).ok()?;
    if content.content_type != SIGNED_DATA {
        return None;
    }
    content.content.decode_as().ok()
}

/// As in OpenSSL, every signer must be known, and only the first certificate with its name counts.
fn verifies(signed: &SignedData, root_hash: Sha256, certificates: &[Certificate]) -> bool {
    let holds = |signer: &SignerInfo| {
        let certificate = certificates
            .iter()
            .find(|known| identifier(known) == signer.sid);
        let key = public_key(certificate?).ok()?;
        Some(key.signed(
            signed_digest(signer, root_hash)?,
            signer.signature.as_bytes(),
        ))
    };
    let signers = &signed.signer_infos.0;
    !signers.is_empty() && signers.iter().all(|signer| holds(signer) == Some(true))
}

/// The digest that the signer's key must have signed, or `None` if it signed another root hash.
fn signed_digest(signer: &SignerInfo, root_hash: Sha256) -> Option<Sha256> {
    if signer.digest_alg.oid != SHA256 {
        return None;
    }
    let message = message_digest(root_hash);
    let Some(attributes) = &signer.signed_attrs else {
        return Some(message);
    };
    let stated = attributes
        .iter()
        .find(|attribute| attribute.oid == MESSAGE_DIGEST)?;
    if stated.values.get(0)?.value() != message.0 {
        return None;
    }
    attributes.to_der().ok().map(Sha256::of)
}

fn message_digest(root_hash: Sha256) -> Sha256 {
    Sha256::of(root_hash.to_string())
}

fn identifier(certificate: &Certificate) -> SignerIdentifier {
    SignerIdentifier::IssuerAndSerialNumber(IssuerAndSerialNumber {
        issuer: certificate.tbs_certificate.issuer.clone(),
        serial_number: certificate.tbs_certificate.serial_number.clone(),
    })
}

fn public_key(certificate: &Certificate) -> Result<PublicKey> {
    let key = &certificate.tbs_certificate.subject_public_key_info;
    PublicKey::parse(&key.to_pem(LineEnding::LF)?)
}

fn parse_certificate(text: &str) -> Result<Certificate> {
    let block = Block::find(text, "CERTIFICATE")?;
    let block =
        block.ok_or_else(|| error!("it holds no certificate in PEM form").hint(HOW_TO_MAKE))?;
    Certificate::from_der(&block.bytes).map_err(|_| error!("it is not a valid X.509 certificate"))
}
