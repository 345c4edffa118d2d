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
use crate::index::{Group, Index, Metric};
use crate::kernel::{CHUNK, Probe};
use crate::vector::{norm, round, scale};

/// Bytes of codes that a typical last-level cache keeps from one search to the next.
const CACHE: usize = 16 << 20;
/// Covers every product that underflows.
const UNDERFLOW: f32 = 1e-37;

#[derive(Default)]
pub struct Query {
    /// The query, scaled to a length of at most 1 so that no score overflows.
    pub values: Vec<f32>,
    /// Turns a score of `values` into a score of the caller's query.
    pub factor: f64,
    pub coded: Coded,
    /// Set only if the index has sketches.
    pub coded_sketch: Coded,
    sketch: Vec<f32>,
    /// How far float32 arithmetic can move a score or a bound, for each unit of a row's norm.
    rounding: f32,
}

impl Query {
    /// Sets only `values` and `factor`, and returns the length of the values.
    pub fn normalise(&mut self, index: &Index, vector: &[f32]) -> f64 {
        let length = norm(vector);
        let divisor = match index.metric {
            _ if length == 0.0 => 1.0,
            Metric::Cosine => length,
            // The next power of two, by which division is exact.
            Metric::Dot => f64::from_bits(((length.to_bits() >> 52) + 1) << 52),
        };
        self.factor = if index.metric == Metric::Dot { divisor } else { 1.0 };
        vector.clone_into(&mut self.values);
        scale(&mut self.values, divisor.recip());
        length / divisor
    }

    /// Takes on a finite `vector`, keeping the buffers.
    pub fn set(&mut self, index: &Index, vector: &[f32]) {
        let length = self.normalise(index, vector);
        self.coded.set(index, &self.values, length);
        if let Some(sketches) = &index.sketches {
            self.sketch.resize(sketches.width, 0.0);
            sketches.sketch(index.kernel, &self.values, &mut self.sketch);
            self.coded_sketch.set(index, &self.sketch, norm(&self.sketch));
        }
        // In units of 2⁻²⁴: a dot product in four or more lanes errs by d/4 + 4, and there are two
        // (the score and q·μ). R, up to twice the norm, errs by d/8 + 4. The scan adds d/64 + 3
        // roundings of sums of up to about five times the norm. The rest is spare.
        self.rounding = self.coded.length * (vector.len() + 64) as f32 * (f32::EPSILON / 2.0);
    }

    /// How far float32 arithmetic can move a score in this group, or a bound on one.
    #[inline(always)]
    pub fn rounding(&self, group: &Group) -> f32 {
        self.rounding * group.norm + UNDERFLOW
    }

    /// How far a score can lie below the upper bound that the group's codes give.
    #[inline(always)]
    pub fn width(&self, group: &Group) -> f32 {
        2.0 * (self.coded.error(&group.summary) + self.rounding(group))
    }

    /// No row of the group scores as much as this. `base` is the score of its centroid.
    #[inline(always)]
    pub fn ceiling(&self, base: f32, group: &Group) -> f32 {
        let near = base + self.coded.length * group.summary.radius;
        let long = self.coded.length * group.norm;
        (if near < long { near } else { long }) + self.rounding(group)
    }

    /// Times a group's radius, a guess at how far its best row scores above its centroid.
    pub fn reach(&self) -> f32 {
        self.coded.length * (2.5 / (self.values.len() as f32).sqrt()).min(1.0)
    }
}

/// A vector as `t·p + r`.
#[derive(Default)]
pub struct Coded {
    /// p
    words: Vec<[i8; 4]>,
    starts: Vec<i32>,
    /// t
    scale: f32,
    /// ‖r‖
    residual: f32,
    /// ‖q‖
    length: f32,
    pub from_memory: bool,
}

impl Coded {
    fn set(&mut self, index: &Index, values: &[f32], length: f64) {
        let kernel = index.kernel;
        self.from_memory = index.len() * values.len() > CACHE;
        self.length = length as f32;
        self.scale = least_scale(values, kernel.is_narrow());
        let inverse = self.scale.recip();
        self.words.clear();
        self.words.resize(values.len().div_ceil(4), [0; 4]);
        let mut errors = 0.0;
        for (code, value) in self.words.as_flattened_mut().iter_mut().zip(values) {
            let (nearest, error) = round(value * inverse);
            *code = nearest;
            errors += error * error;
        }
        self.residual = self.scale * f32::sqrt(errors);
        kernel.starts(&self.words, &mut self.starts);
    }

    /// How far `t·s·(p·c)` can lie from the product with a row's offset.
    #[inline(always)]
    fn error(&self, codes: &Summary) -> f32 {
        // The factor covers the rounding of the four norms.
        1.002 * (self.residual * (codes.radius + codes.residual) + self.length * codes.residual)
    }

    /// Asks for upper bounds on `base` plus the product with each row's offset.
    #[inline(always)]
    pub fn probe(&self, codes: &Summary, base: f32, floor: f32) -> Probe<'_> {
        let (unit, offset) = (self.scale * codes.scale, base + self.error(codes));
        Probe {
            words: &self.words,
            starts: &self.starts,
            unit,
            offset,
            floor,
            from_memory: self.from_memory,
        }
    }
}

/// The least scale at which the kernel's sums cannot overflow.
fn least_scale(values: &[f32], narrow: bool) -> f32 {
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
