//! An output folder to and from an OCI registry.
//!
//! The tag names the overlay image. A referrer of it, the folder's listing, has every other file as
//! a layer. Without an overlay image, the tag names the listing.

mod image;
mod listing;
mod pull;
mod push;

pub use pull::{Origin, Part, Pulled, pull};
pub use push::{Pushed, push};
