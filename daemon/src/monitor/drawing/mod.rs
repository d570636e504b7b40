//! Pictures, as SVG within the page.

pub mod bars;
pub mod diagram;
mod layout;
pub mod scale;
