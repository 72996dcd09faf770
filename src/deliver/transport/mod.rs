//! Moving an output directory to and from an OCI registry: [`push`] and [`pull`].
//!
//! The tag names the overlay image. One of its referrers, the listing, has every other file as a
//! layer. If the output has no overlay image, the tag names the listing.
//! [`guard_image_tag`] gives other images the protection that `push` gives to a release.

mod listing;
mod overlay;
mod pull;
mod push;
mod release;

pub use pull::{Origin, Part, Pulled, pull};
pub use push::{Pushed, push};
pub use release::{guard_image_tag, is_version_tag};
