//! `-o markdown`: a comment for a pull request.

mod escape;
mod fleet;
mod gantt;
mod page;

pub use fleet::write_fleet;
pub use page::{write, write_invalid};
