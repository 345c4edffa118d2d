//! Comparisons of many floats with one.

use super::{GROUP, Simd, TILE};
use crate::bits::Bits;

pub fn reaching<S: Simd>(s: S, values: &[f32; GROUP], floor: f32) -> Bits {
    s.enter(
        #[inline(always)]
        || {
            let mut bits = Bits::NONE;
            for row in (0..GROUP).step_by(S::LANES) {
                let hits = s.at_least(s.load(&values[row..]), s.splat(floor));
                bits.0[row / TILE] |= hits << (row % TILE);
            }
            bits
        },
    )
}

/// Bisects on the value, since counting is many times quicker than partitioning.
pub fn near_kth<S: Simd>(s: S, values: &[f32], k: usize) -> f32 {
    debug_assert!((1..=values.len()).contains(&k));
    s.enter(
        #[inline(always)]
        || {
            let (mut low, mut high) = (i32::MAX, i32::MIN);
            for value in values {
                let rank = ordered(value.to_bits() as i32);
                (low, high) = (low.min(rank), high.max(rank));
            }
            let [mut low, mut high] = [low, high].map(|rank| f32::from_bits(ordered(rank) as u32));
            for _ in 0..16 {
                let middle = 0.5 * low + 0.5 * high;
                let count = count_reaching(s, values, middle);
                if count < k {
                    high = middle;
                } else if count > k + k / 8 {
                    low = middle;
                } else {
                    return middle;
                }
            }
            low
        },
    )
}

/// Maps a float's bits to an integer that sorts as the float does, and back.
#[inline(always)]
pub fn ordered(bits: i32) -> i32 {
    bits ^ ((bits >> 31) & i32::MAX)
}

#[inline(always)]
fn count_reaching<S: Simd>(s: S, values: &[f32], floor: f32) -> usize {
    let floor = s.splat(floor);
    let vectors = values.chunks_exact(S::LANES);
    let rest = vectors.remainder();
    let mut count = (s.at_least(s.load_short(rest), floor) & ((1 << rest.len()) - 1)).count_ones();
    for vector in vectors {
        count += s.at_least(s.load(vector), floor).count_ones();
    }
    count as usize
}
