//! Approximate search: an inverted file that decides for each query when it has found enough.
//!
//! `kmeans` splits the rows into `lists`, which hold them as a few bits a dimension (`quantize`).
//! `probe` scans the likeliest lists until, by the estimate in `misses`, few enough of the best k
//! remain in the others. How few that has to be is learnt from the rows, in `calibration`.

mod calibration;
mod kmeans;
mod lists;
pub mod misses;
mod probe;
pub mod quantize;
#[cfg(test)]
mod tests;

pub use lists::Lists;
pub use probe::Prober;
