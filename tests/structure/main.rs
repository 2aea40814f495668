//! Checks of the source code itself. They need no privileges.

mod circles;
mod released_api;
