//! The controller's plain data: what it sees, and what it tells.

pub mod basis;
pub mod documents;
pub mod external;
pub mod notice;
pub mod reached;
pub mod refresh;
pub mod subject;
pub mod summary;
pub mod upgrades;
pub mod view;
