//! A query's int8 copy, and the bounds on its scores that make the scan exact.
//!
//! With a row `x = μ + s·c + e` and the query `q = t·p + r`,
//!
//! ```text
//! q·x = q·μ + t·s·(p·c) + r·(s·c) + q·e
//! ```
//!
//! The scan finds `p·c`. By Cauchy–Schwarz the last two terms are within `‖r‖(R + E) + ‖q‖E`,
//! where `R` and `E` are the group's radius and residual.

use crate::codes::{QUERY_LIMIT, Summary};
use crate::index::{Index, Metric};
use crate::kernel::{CHUNK, Probe};
use crate::vector::{norm, round, scale_into};

/// Covers every product that underflows.
const UNDERFLOW: f32 = 1e-37;

#[derive(Default)]
pub struct Query {
    /// The query, scaled to a length of at most 1 so that no score overflows.
    pub values: Vec<f32>,
    /// Turns a score of `values` into a score of the caller's query.
    pub factor: f64,
    /// ‖q‖
    length: f32,
    /// ‖r‖
    residual: f32,
    /// t
    scale: f32,
    /// How far float32 arithmetic can move a score or a bound, for each unit of a row's norm.
    rounding: f32,
    words: Vec<[i8; 4]>,
    starts: Vec<i32>,
}

impl Query {
    /// Takes on a finite `vector`, keeping the buffers.
    pub fn set(&mut self, index: &Index, vector: &[f32]) {
        let length = norm(vector);
        let divisor = match index.metric {
            _ if length == 0.0 => 1.0,
            Metric::Cosine => length,
            // The next power of two, by which division is exact.
            Metric::Dot => f64::from_bits(((length.to_bits() >> 52) + 1) << 52),
        };
        self.factor = if index.metric == Metric::Dot { divisor } else { 1.0 };
        self.length = (length / divisor) as f32;
        self.values.resize(vector.len(), 0.0);
        scale_into(&mut self.values, vector, divisor.recip());

        self.scale = scale(&self.values, index.kernel.is_narrow());
        let inverse = self.scale.recip();
        self.words.clear();
        self.words.resize(vector.len().div_ceil(4), [0; 4]);
        let mut errors = 0.0;
        for (code, value) in self.words.as_flattened_mut().iter_mut().zip(&self.values) {
            let (nearest, error) = round(value * inverse);
            *code = nearest;
            errors += error * error;
        }
        self.residual = self.scale * f32::sqrt(errors);
        index.kernel.starts(&self.words, &mut self.starts);

        // In units of 2⁻²⁴: a dot product in four or more lanes errs by d/4 + 4, and there are two
        // (the score and q·μ). R, up to twice the norm, errs by d/8 + 4. The scan adds d/64 + 3
        // roundings of sums of up to about five times the norm. The rest is spare.
        self.rounding = self.length * (vector.len() + 64) as f32 * (f32::EPSILON / 2.0);
    }

    /// No row of the group scores as much as this. `base` is the score of its centroid.
    #[inline(always)]
    pub fn ceiling(&self, base: f32, group: &Summary) -> f32 {
        let (near, long) = (base + self.length * group.radius, self.length * group.norm);
        (if near < long { near } else { long }) + self.rounding * group.norm + UNDERFLOW
    }

    /// How far a row's upper bound can lie from the scan's estimate, and that from its score.
    #[inline(always)]
    pub fn slack(&self, group: &Summary) -> f32 {
        let quantising =
            self.residual * (group.radius + group.residual) + self.length * group.residual;
        // The factor covers the rounding of those four norms.
        1.002 * quantising + self.rounding * group.norm + UNDERFLOW
    }

    #[inline(always)]
    pub fn probe(&self, base: f32, group: &Summary, floor: f32) -> Probe<'_> {
        let (unit, offset) = (self.scale * group.scale, base + self.slack(group));
        Probe { words: &self.words, starts: &self.starts, unit, offset, floor }
    }

    /// A guess at the group's best score, were its rows spread evenly around the centroid.
    #[inline(always)]
    pub fn reach(&self) -> f32 {
        self.length * (2.5 / (self.values.len() as f32).sqrt()).min(1.0)
    }
}

/// The least scale at which the kernel's sums cannot overflow.
fn scale(values: &[f32], narrow: bool) -> f32 {
    let largest = values.iter().map(|value| value.abs().to_bits()).max().unwrap_or(0);
    let mut scale = f32::from_bits(largest) / 127.0;
    if narrow {
        for chunk in values.chunks(4 * CHUNK) {
            let mut squares = [0.0_f32; 2];
            for (at, pair) in chunk.chunks(2).enumerate() {
                // Two products meet in 16 bits, and 255 * (127 + 1) fits.
                scale = scale.max(pair.iter().map(|value| value.abs()).sum::<f32>() / 126.9);
                squares[at % 2] += pair.iter().map(|value| value * value).sum::<f32>();
            }
            scale = scale.max(squares[0].max(squares[1]).sqrt() / QUERY_LIMIT);
        }
    }
    if scale > 0.0 { scale } else { 1.0 }
}
