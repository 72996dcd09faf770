//! Looks into what was built.
