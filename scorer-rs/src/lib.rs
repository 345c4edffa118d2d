//! Exact top-k search at the cost of an int8 scan, and approximate search with a stated recall.
//!
//! Rows are kept in float32 and, in groups, as int8 codes (`codes`). A scan of the codes (`kernel`)
//! bounds each score from both sides (`query`), and only rows whose upper bound reaches the k-th
//! best lower bound are scored in float32 (`shortlist`). `search` is the place to start reading.
//! A search that may miss rows takes another path, in `approximate`. Sparse vectors have an index
//! of their own, in `terms`. `blend` scores a list's candidates.

#![deny(unsafe_code)]

mod approximate;
mod arrange;
mod bits;
pub mod blend;
mod block;
mod codes;
mod column;
mod error;
mod file;
mod filter;
mod ids;
mod index;
#[expect(unsafe_code)]
mod kernel;
mod pool;
#[cfg(all(feature = "python", not(test)))]
mod python;
mod query;
mod search;
mod shortlist;
mod sketch;
mod sweep;
mod terms;
#[cfg(test)]
mod tests;
mod update;
mod vector;

pub use error::Error;
pub use filter::{Filter, Rule, Selection};
pub use ids::{Id, Ids};
pub use index::{Index, Matrix, Metric};
pub use pool::cores;
pub use search::{Found, Request};
pub use terms::TermIndex;
