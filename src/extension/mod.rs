//! What a built extension is, to those who write it and those who read it.

pub mod audit;
pub mod manifest;
pub mod own_files;
