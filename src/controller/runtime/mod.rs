//! Runs decisions and steps while this replica leads. It knows the world only through the ports, and time only through
//! tokio and the observer.

mod error;
pub mod host;
pub mod journal;
pub mod leader;
pub mod lease;
pub mod peer;
pub mod reporter;
mod steps;
