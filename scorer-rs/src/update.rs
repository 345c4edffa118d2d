//! Adding and removing rows, in time proportional to the change.
//!
//! New rows go to the end of an open group, which is encoded again. A removal clears a bit; a
//! group that has lost a quarter of its slots hands its rows on and opens again.

use crate::arrange::arrange;
use crate::bits::Bits;
use crate::error::{Result, require};
use crate::ids::Ids;
use crate::index::{Group, Index, MAX_ROWS, Matrix, Metric, new_layout};
use crate::kernel::GROUP;
use crate::vector::{norm, scale_into};
use bytemuck::Zeroable;

/// Leaves room in float32 for differences between rows, and for bounds on their scores.
const MAX_NORM: f64 = 1e37;

impl Index {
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
        if self.groups.is_empty() {
            let empty = Self::new(self.metric, matrix.dims, matrix.rows)?;
            *self = Self { kernel: self.kernel, ids: ids.pick(0..0), ..empty };
        } else {
            self.remove(ids)?;
        }
        let factors: Vec<f64> = match self.metric {
            Metric::Cosine => {
                norms.iter().map(|norm| norm.max(f64::MIN_POSITIVE).recip()).collect()
            }
            Metric::Dot => vec![1.0; norms.len()],
        };
        let order = arrange(self.kernel, matrix, &norms, &factors);
        self.append(ids, &order, |target, at| scale_into(target, matrix.row(at), factors[at]));
        Ok(())
    }

    /// Removes those of the ids that are present.
    pub fn remove(&mut self, ids: &Ids) -> Result<()> {
        self.ids.check_kind(ids)?;
        let mut touched = Vec::new();
        for slot in ids.iter().filter_map(|id| self.slots.remove(&self.ids, id)) {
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
            self.open.push(group);
        }
        (self.groups[group], self.live[group]) = (Group::zeroed(), Bits::NONE);
        let (order, dims): (Vec<u32>, _) = ((0..ids.len() as u32).collect(), self.dims);
        self.append(&ids, &order, |target, at| target.copy_from_slice(&rows[at * dims..][..dims]));
    }

    /// Stores the rows that `order` lists, none of whose ids is present.
    fn append(&mut self, ids: &Ids, mut order: &[u32], write: impl Fn(&mut [f32], usize)) {
        self.layout = new_layout();
        while !order.is_empty() {
            let group = self.open.pop().unwrap_or_else(|| self.add_group());
            let used = self.groups[group].used as usize;
            let (now, later) = order.split_at(order.len().min(GROUP - used));
            let targets = self.rows.block_mut(group).chunks_exact_mut(self.dims).skip(used);
            for (target, &at) in targets.zip(now) {
                write(target, at as usize);
            }
            for (row, &at) in (used..).zip(now) {
                self.ids.set(group * GROUP + row, ids.get(at as usize));
                self.slots.insert(&self.ids, group * GROUP + row);
                self.live[group].insert(row);
            }
            self.encode(group, used + now.len());
            if used + now.len() < GROUP {
                self.open.push(group);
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
        let summary = self.kernel.encode(rows, centroid, self.codes.block_mut(group));
        let least = (0..used).min_by_key(|row| self.ids.get(group * GROUP + row)).unwrap_or(0);
        self.groups[group] = Group { summary, used: used as u32, least: least as u32 };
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
