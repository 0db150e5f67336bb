//! The disk, which reads one thing at a time at a steady speed. Time is counted in the bytes that it could read.

#[derive(Clone, Copy, Default)]
pub struct Device {
    /// What it reads while one layer is computed.
    pub overlap_bytes: f64,
}

impl Device {
    /// A layer's prefetch starts as the layer before it is computed, and what is left of it holds up
    /// the layer's own reads. So a poor guess saves less than nothing.
    pub fn wait_saved(self, prefetched_bytes: f64, useful_bytes: f64) -> f64 {
        useful_bytes - (prefetched_bytes - self.overlap_bytes).max(0.0)
    }
}
