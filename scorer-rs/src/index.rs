//! The index's contents, and how to read them.

use crate::approximate::Lists;
use crate::bits::Bits;
use crate::codes::Summary;
use crate::column::Column;
use crate::error::{Result, require};
use crate::ids::{Id, Ids, Positions};
use crate::kernel::{self, GROUP, Kernel, Quad, quads_in_group};
use crate::sketch::Sketches;
use bytemuck::{Pod, Zeroable};
use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};

pub const MAX_DIMS: usize = 16_384;
pub const MAX_ROWS: usize = 1 << 31;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metric {
    Cosine,
    Dot,
}

/// Vectors, one after another.
#[derive(Clone, Copy)]
pub struct Matrix<'a> {
    pub values: &'a [f32],
    pub rows: usize,
    pub dims: usize,
}

impl<'a> Matrix<'a> {
    pub fn row(self, at: usize) -> &'a [f32] {
        &self.values[at * self.dims..][..self.dims]
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct Group {
    pub summary: Summary,
    /// The length of the longest row.
    pub norm: f32,
    /// Rows written so far, removed ones included.
    pub used: u32,
    /// Which of those has the least id.
    pub least: u32,
}

/// Rows live in slots; slot `s` is row `s % GROUP` of group `s / GROUP`.
pub struct Index {
    pub(crate) metric: Metric,
    /// 0 until the first vector arrives.
    pub(crate) dims: usize,
    pub(crate) kernel: &'static dyn Kernel,
    pub(crate) rows: Column<f32>,
    pub(crate) codes: Column<Quad>,
    pub(crate) sketches: Option<Sketches>,
    /// Built by the first approximate search.
    pub(crate) lists: OnceLock<Option<Lists>>,
    pub(crate) groups: Vec<Group>,
    pub(crate) centroids: Vec<f32>,
    pub(crate) live: Vec<Bits>,
    pub(crate) ids: Ids,
    pub(crate) slots: Positions,
    /// Groups with slots never used. The last one takes the next rows.
    pub(crate) open: VecDeque<usize>,
    /// Names this assignment of ids to slots, among those of all indexes in the process.
    pub(crate) layout: u64,
}

impl Index {
    /// An empty index with room for `capacity` rows.
    pub fn new(metric: Metric, dims: usize, capacity: usize) -> Result<Self> {
        require!(dims <= MAX_DIMS, "vectors have {dims} dimensions; the limit is {MAX_DIMS}");
        let groups = capacity.div_ceil(GROUP);
        Ok(Self {
            metric,
            dims,
            kernel: kernel::fastest(),
            rows: Column::zeroed(groups, GROUP * dims)?,
            codes: Column::zeroed(groups, quads_in_group(dims))?,
            sketches: None,
            lists: OnceLock::new(),
            groups: Vec::new(),
            centroids: Vec::new(),
            live: Vec::new(),
            ids: Ids::NONE,
            slots: Positions::with_capacity(capacity),
            open: VecDeque::new(),
            layout: new_layout(),
        })
    }

    pub fn len(&self) -> usize {
        self.slots.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The ids, in no particular order.
    pub fn ids(&self) -> Ids {
        self.ids.pick(self.live_slots().into_iter())
    }

    pub fn contains(&self, ids: &Ids) -> Result<Vec<bool>> {
        self.ids.check_kind(ids)?;
        Ok(ids.iter().map(|id| self.slot(id).is_some()).collect())
    }

    /// The stored vector, which for cosine has length 1 or 0.
    pub fn vector(&self, id: Id) -> Option<&[f32]> {
        self.slot(id).map(|slot| self.row(slot))
    }

    #[inline(always)]
    pub(crate) fn slot(&self, id: Id) -> Option<usize> {
        self.slots.find(&self.ids, id)
    }

    #[inline(always)]
    pub(crate) fn row(&self, slot: usize) -> &[f32] {
        &self.rows.block(slot / GROUP)[slot % GROUP * self.dims..][..self.dims]
    }

    pub(crate) fn live_slots(&self) -> Vec<usize> {
        let mut slots = Vec::new();
        for (group, live) in self.live.iter().enumerate() {
            live.each(|row| slots.push(group * GROUP + row));
        }
        slots
    }

    pub(crate) fn check_dims(&self, matrix: Matrix, what: &str) -> Result<()> {
        let (given, wanted) = (matrix.dims, self.dims);
        if matrix.rows > 0 {
            require!(given > 0, "{what} 0 has no dimensions");
            require!(
                given == wanted || wanted == 0,
                "{what} 0 has {given} dimensions, but the index has {wanted}"
            );
        }
        Ok(())
    }
}

pub fn new_layout() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}
