//! The `ktally` command.

fn main() -> std::process::ExitCode {
    ktally::cli::main()
}
