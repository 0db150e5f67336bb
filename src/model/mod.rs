//! The model of a run: what every input becomes, so that no analysis need know its format.

pub mod by_id;
pub mod ranges;
pub mod reads;
pub mod routing;
pub mod views;
