use std::process::ExitCode;

/// A large plan takes a quarter less time than with glibc's allocator.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    talgate::main()
}
