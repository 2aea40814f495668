//! The `ktally` command. What is here makes it start sooner, and would not suit the library.

#![cfg(not(test))]
// With any other C library, only Rust's own start hands over the arguments.
#![cfg_attr(target_env = "gnu", no_main)]
#![allow(unsafe_code)]

#[cfg(not(target_env = "gnu"))]
fn main() {
    ktally::cli::main()
}

#[cfg(target_env = "gnu")]
// SAFETY: with `no_main`, nothing else has this name.
#[unsafe(no_mangle)]
extern "C" fn main() -> std::ffi::c_int {
    ktally::cli::main()
}

// Each shared library costs a twentieth of a short run. This archive replaces `libgcc_s`.
#[cfg(target_env = "gnu")]
#[link(name = "gcc_eh", kind = "static", modifiers = "-bundle")]
unsafe extern "C" {}

/// Replaces the few functions that would load the C library's `libm`.
macro_rules! mathematics {
    ($($name:ident($($argument:ident),+);)*) => {$(
        // SAFETY: it has the signature and meaning of the C function.
        #[unsafe(no_mangle)]
        extern "C" fn $name($($argument: f64),+) -> f64 {
            libm::$name($($argument),+)
        }
    )*};
}
mathematics! { exp(x); log(x); log10(x); pow(x, y); sin(x); }
