//! The scan of 2-bit and 4-bit codes, which estimates scores for approximate search.

use super::{AHEAD, Simd};

/// Vectors in a block.
pub const BLOCK: usize = 16;
/// Dimensions that the scan takes at a time. Vectors are padded to a multiple of this.
pub const STEP: usize = 16;
/// Steps that a narrow kernel adds up in 16 bits: `8 * 2 * 15 * 127` is under 2¹⁵.
const NARROW_STEPS: usize = 8;

/// Four bytes of each vector of a block. The lowest bits of the four bytes are the codes of four
/// dimensions, the next bits those of the next four, and so on. The last line of a block holds
/// each vector's scale instead, as a float.
pub type Line = [[u8; 4]; BLOCK];

/// Lines in a block of vectors of `dims` dimensions, with `bits` for each.
pub fn lines_in_block(dims: usize, bits: usize) -> usize {
    dims * bits / 32 + 1
}

/// With `p` the product of a vector's codes and `words`, its estimate is
/// `scale * (unit * p + bias)`, and the scan writes `base + estimate + scale * margin`.
#[derive(Clone, Copy)]
pub struct Estimator<'a> {
    pub words: &'a [[i8; 4]],
    /// 2 or 4.
    pub bits: usize,
    pub unit: f32,
    pub bias: f32,
    pub margin: f32,
    pub base: f32,
}

/// Writes a value for each vector of `blocks`, and returns the sum of the estimates' squares.
/// Towards the end it prefetches `next`, which is to be scanned next.
pub fn estimate<S: Simd, const BITS: usize>(
    s: S,
    blocks: &[Line],
    next: &[Line],
    estimator: &Estimator,
    values: &mut [f32],
) -> f32 {
    s.enter(
        #[inline(always)]
        || {
            let by = *estimator;
            let lines = lines_in_block(4 * by.words.len(), BITS);
            let distance = (AHEAD / size_of::<Line>()).min(blocks.len());
            let (mut start, mut squares) = (0, s.splat(0.0));
            let mut values = values.as_chunks_mut().0;
            while start < blocks.len() {
                let ahead = match (start + distance).checked_sub(blocks.len()) {
                    None => blocks.as_ptr().wrapping_add(start + distance),
                    Some(beyond) => next.as_ptr().wrapping_add(beyond),
                };
                // One block has too few sums to hide the latency of the multiplications.
                let (rest, squares) = (&blocks[start..], &mut squares);
                let done = if S::ROOMY && rest.len() >= 2 * lines {
                    pass::<S, BITS, 2>(s, rest, ahead, &by, values, squares)
                } else {
                    pass::<S, BITS, 1>(s, rest, ahead, &by, values, squares)
                };
                (start, values) = (start + done * lines, &mut values[done..]);
            }
            s.totals([squares; 4])[0]
        },
    )
}

/// Scans the first `N` blocks, and returns `N`. Prefetches as many lines from `ahead` on.
#[inline(always)]
fn pass<S: Simd, const BITS: usize, const N: usize>(
    s: S,
    blocks: &[Line],
    mut ahead: *const Line,
    by: &Estimator,
    values: &mut [[f32; BLOCK]],
    squares: &mut S::Floats,
) -> usize {
    let steps = by.words.as_chunks::<4>().0;
    let (lines_in_step, fields) = (BITS / 2, 8 / BITS);
    let lines = steps.len() * lines_in_step + 1;
    let blocks: [&[Line]; N] = std::array::from_fn(|n| &blocks[n * lines..][..lines]);
    let mut prefetch = |count: usize| {
        (0..count).for_each(|line| s.prefetch(ahead.wrapping_add(line).cast()));
        ahead = ahead.wrapping_add(count);
    };
    prefetch(N);
    for first in (0..BLOCK).step_by(S::LANES) {
        let (mut products, mut sums) = ([s.splat(by.bias); N], [[s.splat_int(0); 4]; N]);
        for (step, words) in steps.iter().enumerate() {
            if first == 0 {
                prefetch(N * lines_in_step);
            }
            for n in 0..N {
                if S::NARROW && step > 0 && step % NARROW_STEPS == 0 {
                    products[n] = widen(s, sums[n], by.unit, products[n]);
                    sums[n] = [s.splat_int(0); 4];
                }
                let lines = &blocks[n][step * lines_in_step..][..lines_in_step];
                for at in 0..4 {
                    let (rows, shift) = (&lines[at / fields][first..], at % fields * BITS);
                    let codes = s.load_field(rows, shift as u32, (1 << BITS) - 1);
                    let word = s.splat_int(bytemuck::cast(words[at]));
                    sums[n][at] = s.multiply_add(sums[n][at], codes, word);
                }
            }
        }
        for n in 0..N {
            let scales: [f32; BLOCK] = bytemuck::cast(blocks[n][lines - 1]);
            let (scale, product) =
                (s.load(&scales[first..]), widen(s, sums[n], by.unit, products[n]));
            let estimate = s.fma(scale, product, s.splat(0.0));
            *squares = s.fma(estimate, estimate, *squares);
            let raised = s.fma(scale, s.splat(by.margin), s.splat(by.base));
            s.store(s.fma(scale, product, raised), &mut values[n][first..]);
        }
    }
    N
}

#[inline(always)]
fn widen<S: Simd>(s: S, sums: [S::Ints; 4], unit: f32, mut total: S::Floats) -> S::Floats {
    for sum in sums {
        total = s.fma(s.to_floats(sum), s.splat(unit), total);
    }
    total
}
