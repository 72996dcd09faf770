//! Debian repositories: their configuration, their signed indexes, and dependency resolution.
