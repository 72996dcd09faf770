//! Keys, and signatures in the forms that cosign reads and writes.

mod image;
mod key;
mod key_file;
pub mod openpgp;
pub mod pkcs7;
mod signature;

pub use image::{Attachment, Place, attachments, signer_of};
pub use key::{PrivateKey, PublicKey};
pub use signature::{BUNDLE_TYPE, Message, STATEMENT_TYPE, Signature};

/// The folder in an output folder that holds its signatures.
pub const FOLDER: &str = "signatures";

/// How a signature, or all those of one thing, stand to a key. A later one outweighs an earlier one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Signer {
    Nobody,
    AnotherKey,
    /// The key signed, but something else.
    KeyForOtherContent,
    Key,
}
