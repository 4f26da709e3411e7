//! The `hoodoo` command.

fn main() {}
