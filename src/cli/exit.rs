//! Exit codes.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    Success = 0,
    /// There is no way to the target, or a test failed, or a person must act.
    Denied = 1,
    /// Bad arguments or documents. clap uses the same code.
    Invalid = 2,
    /// It cannot be told.
    Unknown = 3,
}
