//! Adding and removing rows, in time proportional to the change.
//!
//! New rows go to the end of an open group, which is encoded again. A removal clears a bit; a
//! group that has lost a quarter of its slots hands its rows on and opens again.

use crate::approximate::Lists;
use crate::arrange::arrange;
use crate::bits::Bits;
use crate::codes::centre;
use crate::error::{Result, require};
use crate::ids::Ids;
use crate::index::{Group, Index, MAX_ROWS, Matrix, Metric, new_layout};
use crate::kernel::GROUP;
use crate::sketch::Sketches;
use crate::vector::{norm, scale};
use bytemuck::Zeroable;

/// Leaves room in float32 for differences between rows, and for bounds on their scores.
const MAX_NORM: f64 = 1e37;

impl Index {
    /// `axes` are orthonormal rows to sketch the vectors along, or none; see [`Sketches`].
    pub fn build(metric: Metric, ids: &Ids, matrix: Matrix, axes: &[f32]) -> Result<Self> {
        let mut index = Self::new(metric, matrix.dims, matrix.rows)?;
        if !axes.is_empty() {
            index.sketches =
                Some(Sketches::new(axes.to_vec(), matrix.dims, matrix.rows.div_ceil(GROUP))?);
        }
        index.upsert(ids, matrix)?;
        Ok(index)
    }

    /// Adds the rows, replacing those with the same ids. On an error nothing has changed.
    pub fn upsert(&mut self, ids: &Ids, matrix: Matrix) -> Result<()> {
        require!(ids.len() == matrix.rows, "got {} ids for {} rows", ids.len(), matrix.rows);
        require!(self.len() + ids.len() <= MAX_ROWS, "an index holds at most {MAX_ROWS} rows");
        self.check_dims(matrix, "row")?;
        self.ids.check_kind(ids)?;
        ids.check_distinct()?;
        let norms = norms(matrix, self.metric)?;
        if ids.is_empty() {
            return Ok(());
        }
        if self.dims == 0 {
            *self = Self::new(self.metric, matrix.dims, matrix.rows)?;
        }
        if self.groups.is_empty() {
            self.ids = ids.pick(0..0);
        } else {
            self.remove(ids)?;
        }
        let factors: Vec<f64> = match self.metric {
            Metric::Cosine => {
                norms.iter().map(|norm| norm.max(f64::MIN_POSITIVE).recip()).collect()
            }
            Metric::Dot => vec![1.0; norms.len()],
        };
        let order = arrange(self.kernel, |at| matrix.row(at), &norms, &factors, GROUP);
        self.append(ids, matrix, &factors, &order);
        let longest = norms.iter().zip(&factors).map(|(norm, factor)| norm * factor);
        self.change_lists(ids.len(), longest.fold(0.0, f64::max), |index, lists| {
            for slot in ids.iter().filter_map(|id| index.slot(id)) {
                lists.insert(index.kernel, slot, index.row(slot));
            }
        });
        Ok(())
    }

    /// Removes those of the ids that are present.
    pub fn remove(&mut self, ids: &Ids) -> Result<()> {
        self.ids.check_kind(ids)?;
        let slots: Vec<_> = ids.iter().filter_map(|id| self.slots.remove(&self.ids, id)).collect();
        self.change_lists(slots.len(), 0.0, |_, lists| {
            slots.iter().for_each(|&slot| _ = lists.unlink(slot));
        });
        let mut touched = Vec::new();
        for slot in slots {
            self.live[slot / GROUP].remove(slot % GROUP);
            touched.push(slot / GROUP);
        }
        touched.sort_unstable();
        touched.dedup();
        for group in touched {
            if self.groups[group].used as usize - self.live[group].count() >= GROUP / 4 {
                self.recycle(group);
            }
        }
        Ok(())
    }

    fn recycle(&mut self, group: usize) {
        let mut slots = Vec::new();
        self.live[group].each(|row| slots.push(group * GROUP + row));
        let ids = self.ids.pick(slots.iter().copied());
        let rows: Vec<f32> = slots.iter().flat_map(|&slot| self.row(slot)).copied().collect();
        for id in ids.iter() {
            self.slots.remove(&self.ids, id);
        }
        if self.groups[group].used as usize == GROUP {
            // Last in line, so that the rows of several thinned groups are packed together.
            self.open.push_front(group);
        }
        (self.groups[group], self.live[group]) = (Group::zeroed(), Bits::NONE);
        let matrix = Matrix { values: &rows, rows: ids.len(), dims: self.dims };
        let order: Vec<u32> = (0..ids.len() as u32).collect();
        self.append(&ids, matrix, &[1.0; GROUP], &order);
        self.change_lists(0, 0.0, |index, lists| {
            let places: Vec<usize> = slots.iter().map(|&slot| lists.unlink(slot)).collect();
            let moved = ids.iter().filter_map(|id| index.slot(id));
            moved.zip(places).for_each(|(slot, place)| lists.link(slot, place));
        });
    }

    /// Applies a change of `count` rows, none longer than `longest`, to the lists if there are any.
    /// Lists that cannot absorb it are dropped, and the next approximate search builds new ones.
    fn change_lists(&mut self, count: usize, longest: f64, change: impl FnOnce(&Self, &mut Lists)) {
        if let Some(Some(mut lists)) = self.lists.take()
            && lists.absorbs(count, longest)
        {
            change(self, &mut lists);
            self.lists = Some(lists).into();
        }
    }

    /// Stores the rows that `order` lists, each times its factor. None of their ids is present.
    fn append(&mut self, ids: &Ids, matrix: Matrix, factors: &[f64], mut order: &[u32]) {
        self.layout = new_layout();
        while !order.is_empty() {
            let group = self.open.pop_back().unwrap_or_else(|| self.add_group());
            let used = self.groups[group].used as usize;
            let (now, later) = order.split_at(order.len().min(GROUP - used));
            // Copying in a loop of its own lets the reads of these scattered rows overlap.
            let block = &mut self.rows.block_mut(group)[used * self.dims..];
            for (target, &at) in block.chunks_exact_mut(self.dims).zip(now) {
                target.copy_from_slice(matrix.row(at as usize));
            }
            let factors: Vec<f64> = now.iter().map(|&at| factors[at as usize]).collect();
            block
                .chunks_exact_mut(self.dims)
                .zip(factors)
                .for_each(|(row, factor)| scale(row, factor));
            for (row, &at) in (used..).zip(now) {
                self.ids.set(group * GROUP + row, ids.get(at as usize));
                self.slots.insert(&self.ids, group * GROUP + row);
                self.live[group].insert(row);
            }
            self.encode(group, used + now.len());
            if used + now.len() < GROUP {
                self.open.push_back(group);
            }
            order = later;
        }
    }

    fn add_group(&mut self) -> usize {
        self.groups.push(Group::zeroed());
        self.live.push(Bits::NONE);
        self.centroids.resize(self.groups.len() * self.dims, 0.0);
        self.ids.resize(self.groups.len() * GROUP);
        self.groups.len() - 1
    }

    fn encode(&mut self, group: usize, used: usize) {
        let rows = &self.rows.block(group)[..used * self.dims];
        let centroid = &mut self.centroids[group * self.dims..][..self.dims];
        let offsets = centre(rows, centroid);
        let summary = self.kernel.encode(&offsets, self.dims, self.codes.block_mut(group));
        if let Some(sketches) = &mut self.sketches {
            sketches.encode(self.kernel, group, &offsets, self.dims);
        }
        let norm = match self.metric {
            Metric::Cosine => 1.0,
            Metric::Dot => rows.chunks_exact(self.dims).map(norm).fold(0.0, f64::max) as f32,
        };
        let least = (0..used).min_by_key(|row| self.ids.get(group * GROUP + row)).unwrap_or(0);
        self.groups[group] = Group { summary, norm, used: used as u32, least: least as u32 };
    }
}

fn norms(matrix: Matrix, metric: Metric) -> Result<Vec<f64>> {
    let norms: Vec<f64> = (0..matrix.rows).map(|at| norm(matrix.row(at))).collect();
    for (at, &norm) in norms.iter().enumerate() {
        require!(norm.is_finite(), "row {at} holds NaN or infinity (as float32)");
        require!(
            norm <= MAX_NORM || metric == Metric::Cosine,
            "row {at} has the length {norm:.1e}; the limit is {MAX_NORM:.0e}"
        );
    }
    Ok(norms)
}
