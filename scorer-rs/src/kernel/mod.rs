//! The inner loops, written once over a narrow vector interface and compiled for each CPU.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod dense;
mod estimate;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
mod scan;
mod select;
mod simd;
#[cfg(test)]
mod tests;

use crate::approximate::misses::{self, Outlook};
use crate::approximate::quantize::{self, Rotation};
use crate::bits::Bits;
use crate::codes::{self, Summary};
pub use estimate::{BLOCK, Estimator, Line, STEP, lines_in_block};
pub use select::ordered;
use simd::Simd;

/// Rows in a group, which shares one centroid, one scale and one error bound.
pub const GROUP: usize = 256;
/// Rows in a tile. A group's codes are laid out `[tile][quad of dimensions][row][4]`.
pub const TILE: usize = 64;
/// Queries that share one pass over a group.
pub const PACK: usize = 4;
/// Quads in a chunk: as many as a narrow kernel adds up in 16 bits.
pub const CHUNK: usize = 16;

/// How many bytes early one query asks for what it reads from memory.
const AHEAD: usize = 8192;

/// Four dimensions of a tile's rows, each stored as its code plus 128.
pub type Quad = [[u8; 4]; TILE];

pub fn quads_in_group(dims: usize) -> usize {
    GROUP / TILE * dims.div_ceil(4)
}

/// What the scan of one group needs of one query.
#[derive(Clone, Copy, Default)]
pub struct Probe<'a> {
    /// The query's codes, a quad at a time.
    pub words: &'a [[i8; 4]],
    /// From [`Kernel::starts`].
    pub starts: &'a [i32],
    /// A row's upper bound is its integer dot product times `unit`, plus `offset`.
    pub unit: f32,
    pub offset: f32,
    pub floor: f32,
    /// Whether the codes are too many for the cache; only then does prefetching pay.
    pub from_memory: bool,
}

/// An upper bound on the score of each row of a group, and the rows where it reaches the floor.
#[derive(Clone, Copy)]
#[repr(C, align(64))]
pub struct Sheet {
    pub highs: [f32; GROUP],
    pub hits: Bits,
    /// Quicker to read than `hits`, which is written in parts and read whole.
    pub has_hits: bool,
}

impl Default for Sheet {
    fn default() -> Self {
        Self { highs: [0.0; GROUP], hits: Bits::NONE, has_hits: false }
    }
}

pub trait Kernel: Send + Sync {
    fn name(&self) -> &'static str;

    /// Whether sums pass through 16-bit lanes, which limits the size of a query's codes.
    fn is_narrow(&self) -> bool;

    /// The values that the sums start at, so as to cancel the 128 in every stored code.
    fn starts(&self, words: &[[i8; 4]], starts: &mut Vec<i32>);

    /// Fills a sheet for each of up to [`PACK`] probes.
    fn scan(&self, codes: &[Quad], probes: &[Probe], sheets: &mut [Sheet]);

    /// Writes the score of every row, for each of up to [`PACK`] queries.
    ///
    /// A score has the same bits here and in [`Kernel::score_rows`], whatever is scored with it.
    fn score_matrix(&self, matrix: &[f32], queries: &[&[f32]], scores: &mut [&mut [f32]]);

    /// Writes the score of each of `rows`.
    fn score_rows(&self, rows: &[&[f32]], query: &[f32], scores: &mut [f32]);

    /// The rows whose value is at least `floor`.
    fn reaching(&self, values: &[f32; GROUP], floor: f32) -> Bits;

    /// A number that at least `k` of the values reach and, ties aside, few more do.
    fn near_kth(&self, values: &[f32], k: usize) -> f32;

    /// As [`Kernel::near_kth`], but quicker on many values, and half as many again may reach it.
    fn rough_kth(&self, values: &[f32], k: usize) -> f32;

    /// How many of the values are at least `floor`.
    fn count_reaching(&self, values: &[f32], floor: f32) -> usize;

    /// Sets `positions` to those of the values from `low` up to, but not including, `high`.
    fn between(&self, values: &[f32], low: f32, high: f32, positions: &mut Vec<u32>);

    /// The position of the first of the greatest of one or more values.
    fn position_of_max(&self, values: &[f32]) -> usize;

    /// See [`estimate::estimate`].
    fn estimate(&self, blocks: &[Line], next: &[Line], by: &Estimator, values: &mut [f32]) -> f32;

    /// [`Rotation::apply`], compiled for this CPU.
    fn rotate(&self, rotation: &Rotation, vector: &mut Vec<f32>, spare: &mut Vec<f32>);

    /// [`quantize::encode`], compiled for this CPU.
    fn quantize(&self, vector: &[f32], bits: usize, block: &mut [Line], at: usize, out: &mut [f32]);

    /// [`quantize::encode_query`], compiled for this CPU.
    fn quantize_query(&self, query: &[f32], words: &mut Vec<[i8; 4]>) -> (f32, f32);

    /// [`misses::rank`], compiled for this CPU.
    fn rank_lists(&self, outlook: &Outlook, ranks: &mut [f32], misses: &mut [f32]) -> f32;

    /// [`codes::encode`], compiled for this CPU.
    fn encode(&self, offsets: &[f32], dims: usize, codes: &mut [Quad]) -> Summary;
}

impl<S: Simd> Kernel for S {
    fn name(&self) -> &'static str {
        S::NAME
    }

    fn is_narrow(&self) -> bool {
        S::NARROW
    }

    fn starts(&self, words: &[[i8; 4]], starts: &mut Vec<i32>) {
        starts.clear();
        starts.extend(words.chunks(scan::chunk::<S>()).map(S::start));
    }

    fn scan(&self, codes: &[Quad], probes: &[Probe], sheets: &mut [Sheet]) {
        scan::scan(*self, codes, probes, sheets);
    }

    fn score_matrix(&self, matrix: &[f32], queries: &[&[f32]], scores: &mut [&mut [f32]]) {
        dense::score_matrix(*self, matrix, queries, scores);
    }

    fn score_rows(&self, rows: &[&[f32]], query: &[f32], scores: &mut [f32]) {
        dense::score_rows(*self, rows, query, scores);
    }

    fn reaching(&self, values: &[f32; GROUP], floor: f32) -> Bits {
        select::reaching(*self, values, floor)
    }

    fn near_kth(&self, values: &[f32], k: usize) -> f32 {
        select::near_kth(*self, values, k)
    }

    fn rough_kth(&self, values: &[f32], k: usize) -> f32 {
        select::rough_kth(*self, values, k)
    }

    fn count_reaching(&self, values: &[f32], floor: f32) -> usize {
        self.enter(
            #[inline(always)]
            || select::count_reaching(*self, values, floor),
        )
    }

    fn between(&self, values: &[f32], low: f32, high: f32, positions: &mut Vec<u32>) {
        select::between(*self, values, low, high, positions);
    }

    fn position_of_max(&self, values: &[f32]) -> usize {
        select::position_of_max(*self, values)
    }

    fn estimate(&self, blocks: &[Line], next: &[Line], by: &Estimator, values: &mut [f32]) -> f32 {
        match by.bits {
            2 => estimate::estimate::<S, 2>(*self, blocks, next, by, values),
            _ => estimate::estimate::<S, 4>(*self, blocks, next, by, values),
        }
    }

    fn rotate(&self, rotation: &Rotation, vector: &mut Vec<f32>, spare: &mut Vec<f32>) {
        self.enter(
            #[inline(always)]
            || rotation.apply(vector, spare),
        )
    }

    fn quantize(
        &self,
        vector: &[f32],
        bits: usize,
        block: &mut [Line],
        at: usize,
        out: &mut [f32],
    ) {
        self.enter(
            #[inline(always)]
            || quantize::encode(vector, bits, block, at, out),
        )
    }

    fn quantize_query(&self, query: &[f32], words: &mut Vec<[i8; 4]>) -> (f32, f32) {
        self.enter(
            #[inline(always)]
            || quantize::encode_query(query, words),
        )
    }

    fn rank_lists(&self, outlook: &Outlook, ranks: &mut [f32], misses: &mut [f32]) -> f32 {
        self.enter(
            #[inline(always)]
            || misses::rank(outlook, ranks, misses),
        )
    }

    fn encode(&self, offsets: &[f32], dims: usize, codes: &mut [Quad]) -> Summary {
        self.enter(
            #[inline(always)]
            || codes::encode(offsets, dims, codes),
        )
    }
}

/// The kernels that this CPU runs, fastest first.
pub fn available() -> impl Iterator<Item = &'static dyn Kernel> {
    [
        #[cfg(target_arch = "x86_64")]
        avx512::detect(),
        #[cfg(target_arch = "x86_64")]
        avx2::detect(),
        #[cfg(target_arch = "aarch64")]
        neon::detect(),
        Some(&portable::Portable as &dyn Kernel),
    ]
    .into_iter()
    .flatten()
}

pub fn fastest() -> &'static dyn Kernel {
    available().next().expect("the portable kernel runs everywhere")
}
