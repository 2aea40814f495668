//! Runs a command in a QEMU guest.

fn main() {}
