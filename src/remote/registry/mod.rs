//! A client for OCI registries. Whatever it fetches by digest is verified against that digest.
//!
//! [`Client`] opens a [`Repository`], which reads and writes blobs, manifests, referrers and
//! signatures. Below that, `access` logs in, and `wire` sends one request.

mod access;
mod auth;
mod cache;
mod client;
mod cosign;
mod credentials;
mod document;
mod endpoint;
mod losses;
mod mutex;
mod reference;
mod referrers;
mod refusal;
mod repository;
mod tags;
mod upload;
mod wire;

pub use cache::Cache;
pub use client::Client;
pub use document::{Artifact, RawManifest, annotation, empty_layer, titled};
pub use reference::{ManifestName, Reference, Tag};
pub use referrers::{is_kind, subject_of};
pub use repository::Repository;
