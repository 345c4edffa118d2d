//! How many rows above the floor the lists that have not been scanned are expected to hold.
//!
//! The scores of a list's rows are taken to be normally distributed about its centroid's, with a
//! deviation in proportion to its radius.

use super::lists::Shapes;
use crate::kernel::BLOCK;

/// The rank of a list that holds nothing of use.
pub const HOPELESS: f32 = -12.0;

/// What is known of one query so far.
#[derive(Clone, Copy)]
pub struct Outlook<'a> {
    pub shapes: &'a Shapes,
    /// The score of each list's centroid, or -∞ once the list has been scanned.
    pub bases: &'a [f32],
    pub floor: f32,
    /// The deviation of scores within a list, for each unit of its radius.
    pub spread: f32,
    /// The query's.
    pub length: f32,
}

/// Sets each list's rank to the deviations by which its centroid scores above the floor, and its
/// `misses` to the rows that it is expected to hold above the floor. Returns the sum of those.
#[inline(always)]
pub fn rank(outlook: &Outlook, ranks: &mut [f32], misses: &mut [f32]) -> f32 {
    let Outlook { shapes, bases, floor, spread, length } = *outlook;
    let [bases, radii, norms, sizes] =
        [bases, &shapes.radii, &shapes.norms, &shapes.sizes].map(|all| all.as_chunks::<BLOCK>().0);
    let outputs = ranks.as_chunks_mut().0.iter_mut().zip(misses.as_chunks_mut().0);
    let mut sums = [0.0; BLOCK];
    for (at, (ranks_out, misses_out)) in outputs.enumerate() {
        let (bases, radii, norms, sizes) = (bases[at], radii[at], norms[at], sizes[at]);
        let (mut ranks, mut misses) = ([0.0; BLOCK], [0.0; BLOCK]);
        for i in 0..BLOCK {
            let rank = (bases[i] - floor) / (spread * radii[i] + 1e-30);
            let has_hope = (rank > HOPELESS) & (norms[i] * length >= floor);
            let rank = if rank < -HOPELESS { rank } else { -HOPELESS };
            ranks[i] = if has_hope { rank } else { HOPELESS };
            misses[i] = if has_hope { sizes[i] * chance(ranks[i]) } else { 0.0 };
            sums[i] += misses[i];
        }
        (*ranks_out, *misses_out) = (ranks, misses);
    }
    sums.iter().sum()
}

/// Roughly the normal distribution function, up to ½ and a little heavier in the tail.
#[inline(always)]
fn chance(rank: f32) -> f32 {
    let below = if rank < 0.0 { -rank } else { 0.0 };
    let exponent = -1.0 - below * (1.15 + 0.55 * below);
    // Between 256 and 512, a float's mantissa is a fixed-point number with 8 bits before the point.
    // Moved into the exponent's place, it gives 2 to that power within 6%.
    f32::from_bits(((exponent + 256.0 + 127.0).to_bits() << 9) >> 1)
}
