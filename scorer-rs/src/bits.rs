//! A set of one group's rows.

use crate::kernel::{GROUP, TILE};
use bytemuck::{Pod, Zeroable};
use std::array::from_fn;

#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Bits(pub [u64; GROUP / TILE]);

impl Bits {
    pub const NONE: Self = Self([0; GROUP / TILE]);

    pub fn insert(&mut self, row: usize) {
        self.0[row / TILE] |= 1 << (row % TILE);
    }

    pub fn remove(&mut self, row: usize) {
        self.0[row / TILE] &= !(1 << (row % TILE));
    }

    pub fn contains(&self, row: usize) -> bool {
        self.0[row / TILE] >> (row % TILE) & 1 != 0
    }

    pub fn and(self, other: Self) -> Self {
        Self(from_fn(|i| self.0[i] & other.0[i]))
    }

    pub fn or(self, other: Self) -> Self {
        Self(from_fn(|i| self.0[i] | other.0[i]))
    }

    pub fn without(self, other: Self) -> Self {
        Self(from_fn(|i| self.0[i] & !other.0[i]))
    }

    pub fn count(self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Visits the rows in rising order.
    #[inline(always)]
    pub fn each(self, mut visit: impl FnMut(usize)) {
        for (tile, mut word) in self.0.into_iter().enumerate() {
            while word != 0 {
                visit(tile * TILE + word.trailing_zeros() as usize % TILE);
                word &= word - 1;
            }
        }
    }
}
