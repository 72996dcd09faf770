//! The recipe: YAML in, validated types with source positions out.

mod model;

pub use model::*;
