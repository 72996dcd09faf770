//! The `nodegraft` command.

fn main() {}
