//! What a built extension is, to those who write it and those who read it.
//!
//! It offers the manifest, the names and sums of an output's files, the staging directory in which an
//! output is written, its signatures, and `audit`, which inspects, compares and verifies outputs.

pub mod artifact;
pub mod audit;
pub mod binding;
pub mod file_names;
pub mod host;
pub mod manifest;
pub mod own_files;
pub mod signatures;
pub mod staging;
pub mod sums;
