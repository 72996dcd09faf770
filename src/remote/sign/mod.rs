//! Keys and signatures.
//!
//! A [`Signature`] is in the forms that cosign reads and writes, and an [`Attachment`] is one as a
//! registry holds it. [`openpgp`] signs for `systemd-sysupdate`, and [`pkcs7`] for dm-verity.
//! A [`Keyring`] verifies OpenPGP signatures, such as those of apt repositories.

mod attachment;
mod base64_bytes;
mod key;
mod key_file;
mod keyring;
pub mod openpgp;
pub mod pkcs7;
mod signature;

pub use attachment::{Attachment, DIRECTORY, Place, Signer, attachments, signer_of};
pub use key::{PrivateKey, PublicKey};
pub use keyring::Keyring;
pub use signature::{BUNDLE_TYPE, Message, STATEMENT_TYPE, Signature};
