//! The inverted file: each row is `mean + its list's centroid + offset`, the last two as codes.
//!
//! An entry of a list has a place, which is row `place % BLOCK` of block `place / BLOCK`.

use super::calibration::{Calibration, QUERIES};
use super::kmeans::{cluster, join_nearest};
use super::quantize::Rotation;
use crate::column::Column;
use crate::index::Index;
use crate::kernel::{BLOCK, GROUP, Kernel, Line, lines_in_block};
use crate::vector::{dot, mean, norm};
use std::ops::{Range, RangeInclusive};

/// In place of a slot or a place.
pub const VACANT: u32 = u32::MAX;
pub const CENTROID_BITS: usize = 4;
/// From this many dimensions on, 2 bits for each tell rows apart well enough.
const WIDE: usize = 192;
/// With the longest row in this range, squares of lengths fit float32.
const NORMS: RangeInclusive<f64> = 1e-9..=1e12;

pub struct Lists {
    pub rotation: Rotation,
    /// Of a row's code for one dimension.
    pub bits: usize,
    pub mean: Vec<f32>,
    pub centroid_codes: Column<Line>,
    /// What those codes stand for.
    centroids: Vec<f32>,
    pub lists: Vec<List>,
    pub shapes: Shapes,
    pub codes: Column<Line>,
    /// The slot at each place, and the place of each slot.
    pub slots: Vec<u32>,
    places: Vec<u32>,
    /// The number of rows at first, and how many have come or gone since.
    built_from: usize,
    changes: usize,
    pub calibration: Calibration,
}

#[derive(Clone, Default)]
pub struct List {
    /// Vacant ones included.
    pub places: Range<usize>,
    /// The place at which the list has to move in order to grow.
    limit: usize,
    pub centroid_norm: f32,
    /// How many of its first places hold rows that k-means has seen.
    founders: usize,
    /// The sum of the eighth powers of the offsets' lengths.
    eighths: f64,
}

/// A value for each list, padded to whole blocks with empty lists.
pub struct Shapes {
    pub sizes: Vec<f32>,
    /// A mean of the offsets' lengths that leans to the longest.
    pub radii: Vec<f32>,
    /// The length of the longest row.
    pub norms: Vec<f32>,
}

/// Buffers for coding one vector.
#[derive(Default)]
struct Scratch {
    vector: Vec<f32>,
    spare: Vec<f32>,
}

impl Lists {
    /// `None` if the rows are too long or too short for it, or if memory is.
    pub fn build(index: &Index) -> Option<Self> {
        let (kernel, mut slots) = (index.kernel, index.live_slots());
        // Calibration needs some rows that k-means has not seen.
        let mut random = fastrand::Rng::with_seed(0);
        let share = (QUERIES as f64 / slots.len() as f64).min(0.125);
        let held_out: Vec<usize> = slots.extract_if(.., |_| random.f64() < share).collect();
        let norms: Vec<f64> = slots.iter().map(|&slot| norm(index.row(slot))).collect();
        let all_norms =
            held_out.iter().map(|&slot| norm(index.row(slot))).chain(norms.iter().copied());
        if !NORMS.contains(&all_norms.fold(0.0, f64::max)) {
            return None;
        }
        // This balances the scan of the centroids against that of the lists.
        let size = (slots.len().isqrt() * 2 / 7).max(2 * BLOCK);
        let mut clusters = cluster(index, &slots, &norms, size);
        let founders: Vec<usize> = clusters.iter().map(Vec::len).collect();
        let centres = join_nearest(index, &mut clusters, &held_out);

        let rotation = Rotation::new(index.dims);
        let (width, padded) = (rotation.width, clusters.len().next_multiple_of(BLOCK));
        let bits = if width < WIDE { 4 } else { 2 };
        let blocks = clusters.iter().map(|slots| slots.len().div_ceil(BLOCK)).sum();
        let centroid_lines = lines_in_block(width, CENTROID_BITS);
        let zeros = || vec![0.0; padded];
        let mut lists = Self {
            rotation,
            bits,
            mean: mean(slots.iter().map(|&slot| index.row(slot)), index.dims),
            centroid_codes: Column::zeroed(padded / BLOCK, centroid_lines).ok()?,
            centroids: vec![0.0; clusters.len() * width],
            lists: Vec::new(),
            shapes: Shapes { sizes: zeros(), radii: zeros(), norms: zeros() },
            codes: Column::zeroed(blocks, lines_in_block(width, bits)).ok()?,
            slots: Vec::with_capacity(blocks * BLOCK),
            places: vec![VACANT; index.groups.len() * GROUP],
            changes: 0,
            built_from: index.len(),
            calibration: Calibration::default(),
        };
        let scratch = &mut Scratch::default();
        for (list, slots) in clusters.iter().enumerate() {
            let rows = slots.iter().map(|&slot| index.row(slot as usize));
            lists.add_list(
                kernel,
                &centres[list * index.dims..][..index.dims],
                slots.len(),
                scratch,
            );
            lists.lists[list].founders = founders[list];
            for (&slot, row) in slots.iter().zip(rows) {
                lists.rotate(kernel, row, scratch);
                lists.push(kernel, list, slot as usize, row, scratch);
            }
        }
        Some(lists)
    }

    /// Counts rows that come or go, and returns whether the lists are still worth keeping.
    pub fn absorbs(&mut self, changes: usize, longest: f64) -> bool {
        let eighths = |changes: usize| 8 * changes / self.built_from;
        // Rows may have drifted by the time that another eighth of them has changed.
        if eighths(self.changes + changes) > eighths(self.changes) {
            self.calibration = Calibration::default();
        }
        self.changes += changes;
        self.changes < self.built_from && longest <= *NORMS.end()
    }

    /// The slots of the rows that k-means has not seen.
    pub fn latecomers(&self) -> impl Iterator<Item = usize> {
        let places = self.lists.iter().flat_map(|list| list.places.clone().skip(list.founders));
        places
            .map(|place| self.slots[place])
            .filter(|&slot| slot != VACANT)
            .map(|slot| slot as usize)
    }

    /// Adds a row to the list with the nearest centroid.
    pub fn insert(&mut self, kernel: &dyn Kernel, slot: usize, row: &[f32]) {
        let scratch = &mut Scratch::default();
        self.rotate(kernel, row, scratch);
        let mut closeness = vec![0.0; self.lists.len()];
        kernel.score_matrix(&self.centroids, &[&scratch.vector], &mut [&mut closeness]);
        for (value, list) in closeness.iter_mut().zip(&self.lists) {
            *value -= list.centroid_norm.powi(2) / 2.0;
        }
        self.push(kernel, kernel.position_of_max(&closeness), slot, row, scratch);
    }

    /// Leaves the slot's place vacant, and returns that.
    pub fn unlink(&mut self, slot: usize) -> usize {
        let place = std::mem::replace(&mut self.places[slot], VACANT) as usize;
        self.slots[place] = VACANT;
        place
    }

    pub fn link(&mut self, slot: usize, place: usize) {
        self.places.resize(self.places.len().max(slot + 1), VACANT);
        (self.places[slot], self.slots[place]) = (place as u32, slot as u32);
    }

    /// Sets `scratch.vector` to the rotated difference of `vector` and the mean.
    fn rotate(&self, kernel: &dyn Kernel, vector: &[f32], scratch: &mut Scratch) {
        scratch.vector.clear();
        scratch.vector.extend(vector.iter().zip(&self.mean).map(|(value, mean)| value - mean));
        kernel.rotate(&self.rotation, &mut scratch.vector, &mut scratch.spare);
    }

    fn add_list(
        &mut self,
        kernel: &dyn Kernel,
        centre: &[f32],
        size: usize,
        scratch: &mut Scratch,
    ) {
        self.rotate(kernel, centre, scratch);
        let (list, width) = (self.lists.len(), self.rotation.width);
        let centroid = &mut self.centroids[list * width..][..width];
        let block = self.centroid_codes.block_mut(list / BLOCK);
        kernel.quantize(&scratch.vector, CENTROID_BITS, block, list % BLOCK, centroid);
        let centroid_norm = norm(centroid) as f32;
        let Range { start, end: limit } = self.reserve(size);
        self.lists.push(List { places: start..start, limit, centroid_norm, ..List::default() });
    }

    /// New blocks with at least `size` places.
    fn reserve(&mut self, size: usize) -> Range<usize> {
        let start = self.slots.len();
        self.slots.resize(start + size.next_multiple_of(BLOCK), VACANT);
        start..self.slots.len()
    }

    /// Adds the row that [`Self::rotate`] has left in `scratch`.
    fn push(
        &mut self,
        kernel: &dyn Kernel,
        at: usize,
        slot: usize,
        row: &[f32],
        scratch: &mut Scratch,
    ) {
        if self.lists[at].places.end == self.lists[at].limit {
            self.grow(at);
        }
        let (list, width) = (&mut self.lists[at], self.rotation.width);
        let Scratch { vector: offset, spare } = scratch;
        offset.iter_mut().zip(&self.centroids[at * width..]).for_each(|(value, c)| *value -= c);
        let place = list.places.end;
        list.places.end += 1;
        kernel.quantize(
            offset,
            self.bits,
            self.codes.block_mut(place / BLOCK),
            place % BLOCK,
            spare,
        );
        let (square, size) = (dot(offset, offset), list.places.len());
        list.eighths += f64::from(square).powi(4);
        self.shapes.sizes[at] = size as f32;
        self.shapes.radii[at] = (list.eighths / size as f64).sqrt().sqrt().sqrt() as f32;
        self.shapes.norms[at] = self.shapes.norms[at].max(norm(row) as f32);
        self.link(slot, place);
    }

    /// Moves a full list to new blocks, with room for half as many rows again.
    fn grow(&mut self, at: usize) {
        let old = self.lists[at].places.clone();
        let new = self.reserve(old.len() + old.len() / 2);
        for (from, to) in old.clone().zip(new.clone()) {
            if from % BLOCK == 0 {
                let block = self.codes.block(from / BLOCK).to_vec();
                self.codes.block_mut(to / BLOCK).copy_from_slice(&block);
            }
            if self.slots[from] != VACANT {
                self.link(self.slots[from] as usize, to);
            }
        }
        (self.lists[at].places, self.lists[at].limit) = (new.start..new.start + old.len(), new.end);
    }
}
