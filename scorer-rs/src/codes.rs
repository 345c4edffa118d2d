//! The int8 copy of a group: each row is `centroid + scale * codes + residual`.

use crate::kernel::{CHUNK, GROUP, Quad, TILE};
use crate::vector::{mean, round};
use bytemuck::{Pod, Zeroable};

/// The largest norm, before rounding, of the 32 codes that meet in one 16-bit sum of a narrow
/// kernel. With the query's limit, `(240 + √8) * (131 + √8)` stays under 2¹⁵.
const ROW_LIMIT: f32 = 240.0;
pub const QUERY_LIMIT: f32 = 131.0;

/// Keeps a scale's inverse finite, and its product with a query's scale a normal number.
const LEAST_SCALE: f32 = 1e-32;

/// The scale of a group's codes, and two maxima over its rows.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Summary {
    pub scale: f32,
    /// ‖row − centroid‖
    pub radius: f32,
    /// ‖residual‖
    pub residual: f32,
}

/// A quad of floats, so that the arithmetic runs across rows and needs no shuffles.
type Floats = [f32; 4 * TILE];

/// Encodes the offsets of up to [`GROUP`] rows. The rest of the group decodes to zero.
#[inline(always)]
pub fn encode(rows: &[f32], dims: usize, codes: &mut [Quad]) -> Summary {
    let quads = dims.div_ceil(4);
    let mut offsets: Vec<Floats> = vec![[0.0; 4 * TILE]; GROUP / TILE * quads];
    for (at, row) in rows.chunks_exact(dims).enumerate() {
        let (tile, place) = (&mut offsets[at / TILE * quads..][..quads], at % TILE * 4);
        let (fours, rest) = row.as_chunks::<4>();
        for (quad, four) in tile.iter_mut().zip(fours) {
            quad[place..][..4].copy_from_slice(four);
        }
        if !rest.is_empty() {
            tile[quads - 1][place..][..rest.len()].copy_from_slice(rest);
        }
    }

    let scale = scale(&offsets, quads);
    let inverse = scale.recip();
    let (mut radius, mut residual) = (0.0_f32, 0.0_f32);
    for (offsets, codes) in offsets.chunks_exact(quads).zip(codes.chunks_exact_mut(quads)) {
        let (mut lengths, mut errors) = ([0.0; 4 * TILE], [0.0; 4 * TILE]);
        for (offsets, codes) in offsets.iter().zip(codes) {
            for (i, code) in codes.as_flattened_mut().iter_mut().enumerate() {
                let value = offsets[i] * inverse;
                let (nearest, error) = round(value);
                *code = nearest as u8 ^ 128;
                lengths[i] += value * value;
                errors[i] += error * error;
            }
        }
        radius = radius.max(largest_root::<4>(&lengths));
        residual = residual.max(largest_root::<4>(&errors));
    }
    // The addend covers squares that underflowed.
    let [radius, residual] = [radius, residual].map(|length| scale * (length + 1e-6));
    Summary { scale, radius, residual }
}

/// Sets `centroid` to the mean of the rows, and returns their offsets from it.
pub fn centre(rows: &[f32], centroid: &mut [f32]) -> Vec<f32> {
    centroid.copy_from_slice(&mean(rows.chunks_exact(centroid.len()), centroid.len()));
    let mut offsets = Vec::with_capacity(rows.len());
    for row in rows.chunks_exact(centroid.len()) {
        offsets.extend(row.iter().zip(&*centroid).map(|(value, mean)| value - mean));
    }
    offsets
}

/// The least scale that keeps every code within ±127 and within [`ROW_LIMIT`].
#[inline(always)]
fn scale(offsets: &[Floats], quads: usize) -> f32 {
    let mut largest = 0;
    for offset in offsets.as_flattened() {
        largest = offset.abs().to_bits().max(largest);
    }
    let scale = (f32::from_bits(largest) / 127.0).max(LEAST_SCALE);
    let inverse = scale.recip();
    let mut longest = ROW_LIMIT;
    for chunk in offsets.chunks_exact(quads).flat_map(|tile| tile.chunks(CHUNK)) {
        let mut squares = [0.0; 4 * TILE];
        for quad in chunk {
            for (square, offset) in squares.iter_mut().zip(quad) {
                *square += (offset * inverse) * (offset * inverse);
            }
        }
        longest = longest.max(largest_root::<2>(&squares));
    }
    scale * (longest / ROW_LIMIT)
}

/// The root of the largest sum of `N` neighbours.
#[inline(always)]
fn largest_root<const N: usize>(squares: &Floats) -> f32 {
    let mut largest = 0;
    for neighbours in squares.as_chunks::<N>().0 {
        largest = neighbours.iter().sum::<f32>().to_bits().max(largest);
    }
    f32::from_bits(largest).sqrt()
}
