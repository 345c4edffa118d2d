//! Short codes that bound scores from above, for rows whose variance lies along a few axes.
//!
//! With `P` the orthonormal axes, a vector's sketch is `Pv` followed by the length of the rest of
//! `v`. By Cauchy–Schwarz on the rests, two sketches' product is at least that of their vectors.

use crate::codes::Summary;
use crate::column::Column;
use crate::kernel::{Kernel, PACK, Quad, quads_in_group};
use crate::vector::norm;
use std::io;

/// For each group, the coded sketches of its rows' offsets from their centroid.
pub struct Sketches {
    /// Values in a sketch: one more than there are axes.
    pub width: usize,
    pub axes: Vec<f32>,
    pub codes: Column<Quad>,
    pub summaries: Vec<Summary>,
}

impl Sketches {
    pub fn new(axes: Vec<f32>, dims: usize, groups: usize) -> io::Result<Self> {
        let width = axes.len() / dims + 1;
        let codes = Column::zeroed(groups, quads_in_group(width))?;
        Ok(Self { width, axes, codes, summaries: Vec::new() })
    }

    /// Writes the sketches of up to [`PACK`] vectors.
    pub fn sketch(&self, kernel: &dyn Kernel, vectors: &[f32], sketches: &mut [f32]) {
        let (axes, dims) = (self.width - 1, self.axes.len() / (self.width - 1));
        let mut inputs: [&[f32]; PACK] = Default::default();
        let mut outputs: [&mut [f32]; PACK] = Default::default();
        for (at, (vector, sketch)) in
            vectors.chunks(dims).zip(sketches.chunks_mut(self.width)).enumerate()
        {
            (inputs[at], outputs[at]) = (vector, &mut sketch[..axes]);
        }
        kernel.score_matrix(&self.axes, &inputs[..vectors.len() / dims], &mut outputs);

        // Rounding, in the axes too, moves `Pv` by at most ε‖v‖. That hides up to 2ε‖v‖² of the
        // rest's square and 2ε‖u‖‖v‖ of a product, and a longer rest makes up for both.
        let epsilon = (axes as f64).sqrt() * (dims / 4 + 8) as f64 * f64::from(f32::EPSILON / 2.0);
        for (vector, sketch) in vectors.chunks(dims).zip(sketches.chunks_mut(self.width)) {
            let rest = norm(vector).powi(2) * (1.0 + 6.0 * epsilon) - norm(&sketch[..axes]).powi(2);
            sketch[axes] = rest.max(0.0).sqrt() as f32;
        }
    }

    pub fn encode(&mut self, kernel: &dyn Kernel, group: usize, offsets: &[f32], dims: usize) {
        let mut sketches = vec![0.0; offsets.len() / dims * self.width];
        for (offsets, sketches) in
            offsets.chunks(PACK * dims).zip(sketches.chunks_mut(PACK * self.width))
        {
            self.sketch(kernel, offsets, sketches);
        }
        let summary = kernel.encode(&sketches, self.width, self.codes.block_mut(group));
        self.summaries.resize(self.summaries.len().max(group + 1), summary);
        self.summaries[group] = summary;
    }
}
