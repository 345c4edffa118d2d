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
                let finite = if *value > f32::NEG_INFINITY { rank } else { i32::MAX };
                (low, high) = (low.min(finite), high.max(rank));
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
            // The bisection has left out values of -∞, and the k-th may be one of those.
            if count_reaching(s, values, low) < k { f32::NEG_INFINITY } else { low }
        },
    )
}

/// Finds the k-th among the maxima of columns, which takes one pass over the values.
pub fn rough_kth<S: Simd>(s: S, values: &[f32], k: usize) -> f32 {
    let columns = (4 * k).next_multiple_of(16).min(GROUP);
    if 2 * k > columns || values.len() < 2 * columns {
        return near_kth(s, values, k);
    }
    let mut maxima = [0.0; GROUP];
    s.enter(
        #[inline(always)]
        || {
            let (values, columns) = (values, columns);
            let (whole, rest) = values.split_at(values.len() / columns * columns);
            for first in (0..columns).step_by(S::LANES) {
                let mut most = s.splat(f32::NEG_INFINITY);
                for row in whole.chunks_exact(columns) {
                    most = s.max(most, s.load(&row[first..]));
                }
                s.store(most, &mut maxima[first..]);
            }
            for (most, &value) in maxima.iter_mut().zip(rest) {
                *most = if value > *most { value } else { *most };
            }
        },
    );
    near_kth(s, &maxima[..columns], k)
}

pub fn between<S: Simd>(s: S, values: &[f32], low: f32, high: f32, positions: &mut Vec<u32>) {
    positions.clear();
    s.enter(
        #[inline(always)]
        || {
            let (low, high) = (s.splat(low), s.splat(high));
            for (tile, values) in values.chunks(64).enumerate() {
                let (mut bits, mut done) = (0, 0);
                for vector in values.chunks_exact(S::LANES) {
                    let vector = s.load(vector);
                    bits |= (s.at_least(vector, low) & !s.at_least(vector, high)) << done;
                    done += S::LANES;
                }
                if done < values.len() {
                    let (vector, mask) =
                        (s.load_short(&values[done..]), (1 << (values.len() - done)) - 1);
                    bits |= (s.at_least(vector, low) & !s.at_least(vector, high) & mask) << done;
                }
                while bits != 0 {
                    positions.push(64 * tile as u32 + bits.trailing_zeros());
                    bits &= bits - 1;
                }
            }
        },
    );
}

pub fn position_of_max<S: Simd>(s: S, values: &[f32]) -> usize {
    s.enter(
        #[inline(always)]
        || {
            let rank = |value: &f32| ordered(value.to_bits() as i32);
            let most = values.iter().map(rank).fold(i32::MIN, i32::max);
            let places = (0..)
                .zip(values)
                .map(|(at, value)| if rank(value) == most { at } else { u32::MAX });
            places.fold(u32::MAX, u32::min) as usize
        },
    )
}

/// Maps a float's bits to an integer that sorts as the float does, and back.
#[inline(always)]
pub fn ordered(bits: i32) -> i32 {
    bits ^ ((bits >> 31) & i32::MAX)
}

#[inline(always)]
pub fn count_reaching<S: Simd>(s: S, values: &[f32], floor: f32) -> usize {
    let floor = s.splat(floor);
    let vectors = values.chunks_exact(S::LANES);
    let rest = vectors.remainder();
    let mut count = (s.at_least(s.load_short(rest), floor) & ((1 << rest.len()) - 1)).count_ones();
    for vector in vectors {
        count += s.at_least(s.load(vector), floor).count_ones();
    }
    count as usize
}
