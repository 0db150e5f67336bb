//! What the block layer saw, and where a file lies on its device.

pub mod blktrace;
pub mod extents;
