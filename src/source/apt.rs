//! The `apt` source: packages with their dependencies, less what the base has.
