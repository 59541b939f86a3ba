//! The types of `talos` that the parsers name, and whose own files need the gRPC client.

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Config(String),
}

pub enum ImageStore {
    System,
    Cri,
}
