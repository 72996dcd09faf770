//! What the tests share: a directory to run the binary in, archives, a loopback server, an image reader.

pub mod apt_repository;
mod archives;
pub mod audited;
mod container_image;
pub mod elf;
pub mod generated;
pub mod github;
mod image;
pub mod mock_registry;
mod project;
mod server;

pub use archives::*;
pub use container_image::ContainerImage;
pub use image::*;
pub use project::*;
pub use server::*;
use sha2::Digest;

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(sha2::Sha256::digest(bytes))
}

pub fn sha512(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(sha2::Sha512::digest(bytes))
}

/// What the first release stored: see `golden.rs`.
pub fn golden() -> Project {
    let project = Project::new();
    let archive = ::zstd::Decoder::new(&include_bytes!("../../golden/v1.tar.zst")[..]).unwrap();
    ::tar::Archive::new(archive).unpack(project.root()).unwrap();
    project
}

/// Bytes that do not compress, the same for the same seed.
pub fn noise(seed: u64, size: usize) -> Vec<u8> {
    let block = |index: usize| sha2::Sha256::digest(format!("{seed} {index}"));
    let mut bytes = Vec::with_capacity(size + 32);
    (0..size.div_ceil(32)).for_each(|index| bytes.extend_from_slice(&block(index)));
    bytes.truncate(size);
    bytes
}
