//! Scalar quantization to 2 or 4 bits, after a fixed random rotation.
//!
//! Rotated, any vector's values look normally distributed. So one grid suits all vectors, and the
//! error of an estimated score is about normal too, with a deviation that is known beforehand.

use crate::kernel::{BLOCK, Line, STEP};
use crate::vector::{dot, round};
use std::f32::consts::FRAC_1_SQRT_2;

/// The deviation of an estimate's error, for a query of length 1 and a vector of scale 1.
pub const ERROR: f32 = 0.33;

/// Rounds of butterflies, each after random changes of sign.
pub struct Rotation {
    /// The length of a rotated vector.
    pub width: usize,
    /// ±√½ for each value in each round.
    factors: Vec<f32>,
}

impl Rotation {
    pub fn new(dims: usize) -> Self {
        let width = dims.next_multiple_of(STEP);
        let mut random = fastrand::Rng::with_seed(0);
        let count = width * (width.ilog2() as usize + 1);
        let factors =
            (0..count).map(|_| if random.bool() { FRAC_1_SQRT_2 } else { -FRAC_1_SQRT_2 });
        Self { width, factors: factors.collect() }
    }

    /// Pads and rotates `vector`.
    #[inline(always)]
    pub fn apply(&self, vector: &mut Vec<f32>, spare: &mut Vec<f32>) {
        vector.resize(self.width, 0.0);
        spare.resize(self.width, 0.0);
        for factors in self.factors.chunks_exact(self.width) {
            vector.iter_mut().zip(factors).for_each(|(value, factor)| *value *= factor);
            let (first, second) = vector.split_at(self.width / 2);
            let halves = first.as_chunks::<8>().0.iter().zip(second.as_chunks::<8>().0);
            for (target, (a, b)) in spare.as_chunks_mut::<16>().0.iter_mut().zip(halves) {
                *target = std::array::from_fn(|i| {
                    if i % 2 == 0 { a[i / 2] + b[i / 2] } else { a[i / 2] - b[i / 2] }
                });
            }
            std::mem::swap(vector, spare);
        }
    }
}

/// Codes count up from 0, and stand for their distance from this.
pub fn middle(bits: usize) -> f32 {
    ((1 << bits) - 1) as f32 / 2.0
}

/// Stores a rotated `vector` at `place` of a block where that place is blank. Sets `decoded` to
/// what the codes stand for.
#[inline(always)]
pub fn encode(vector: &[f32], bits: usize, block: &mut [Line], place: usize, decoded: &mut [f32]) {
    debug_assert!(place < BLOCK);
    let square = dot(vector, vector);
    // The even grids that fit a standard normal distribution best.
    let step = (square / vector.len() as f32).sqrt() * if bits == 2 { 0.996 } else { 0.335 };
    let (inverse, middle) = (step.max(1e-30).recip(), middle(bits));
    let (scales, lines) = block.split_last_mut().expect("a block ends with scales");
    for (level, value) in decoded.iter_mut().zip(vector) {
        let position = (value * inverse + middle).clamp(0.0, 2.0 * middle);
        *level = position - round(position).1 - middle;
    }
    for (line, levels) in lines.iter_mut().zip(decoded.chunks_exact(32 / bits)) {
        let mut word = 0;
        for (field, four) in levels.as_chunks::<4>().0.iter().enumerate() {
            let codes = four.map(|level| round(level + middle).0 as u8);
            word |= u32::from_le_bytes(codes) << (field * bits);
        }
        line[place] = word.to_le_bytes();
    }
    // At this scale the error is orthogonal to the vector, so similar queries see no bias.
    let scale = square / dot(vector, decoded).max(1e-30);
    scales[place] = scale.to_ne_bytes();
    decoded.iter_mut().for_each(|level| *level *= scale);
}

/// Writes a rotated query as int8, and returns what one unit stands for and the sum of the codes.
#[inline(always)]
pub fn encode_query(query: &[f32], words: &mut Vec<[i8; 4]>) -> (f32, f32) {
    let largest = query.iter().fold(0, |largest, value| value.abs().to_bits().max(largest));
    let unit = f32::from_bits(largest) / 127.0;
    let inverse = unit.recip();
    words.resize(query.len() / 4, [0; 4]);
    let mut sum = 0;
    for (code, value) in words.as_flattened_mut().iter_mut().zip(query) {
        *code = round(value * inverse).0;
        sum += i32::from(*code);
    }
    (unit, sum as f32)
}
