//! The one client of the Kubernetes API. Every request has a deadline, and fails with an [`Error`].

mod api;
mod client;
mod config;
mod contexts;
mod discovery;
mod error;
mod page;
mod rbac;

pub use api::{Api, MANAGER, revision_of};
pub use client::{Client, LONG_DEADLINE, SHORT_DEADLINE};
pub use config::{ConfigError, find_config};
pub use contexts::Contexts;
pub use error::Error;
pub use rbac::MissingRule;
