//! `-o html`: one page, with no script and nothing to fetch.

mod axis;
mod escape;
mod fleet;
mod fleet_lanes;
mod lane;
mod page;
mod plan;
#[cfg(feature = "cluster")]
mod status;
mod timeline;

pub use fleet::write_fleet;
pub use plan::{write, write_invalid};
#[cfg(feature = "cluster")]
pub use status::status_page;
