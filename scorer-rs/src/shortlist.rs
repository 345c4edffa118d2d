//! The rows that may yet be among one query's best k.

use crate::bits::Bits;
use crate::index::Index;
use crate::kernel::{GROUP, ordered};

/// Rows that are fetched from memory at once.
const BATCH: usize = 32;

/// A score and a slot.
pub type Hit = (f32, u32);

/// Each row has a low and a high bound on its score; they are equal once it has been scored.
#[derive(Default)]
pub struct Shortlist {
    k: usize,
    /// At least k eligible rows score this much.
    pub floor: f32,
    /// The k-th best row when all were last scored.
    last: Option<Hit>,
    /// The length at which to tighten next.
    limit: usize,
    lows: Vec<f32>,
    highs: Vec<f32>,
    slots: Vec<u32>,
    /// Rows with no useful bounds, which wait to be scored together.
    unscored: Vec<u32>,
}

impl Shortlist {
    /// Starts afresh, keeping the buffers.
    pub fn reset(&mut self, k: usize, floor: f32) {
        (self.k, self.floor, self.last, self.limit) = (k, floor, None, k);
        self.unscored.clear();
        self.truncate(0);
    }

    pub fn k(&self) -> usize {
        self.k
    }

    /// The exact score that a row of `group` needs; a tie will not do if it loses on the id.
    pub fn floor_for(&self, index: &Index, group: usize) -> f32 {
        let least = group * GROUP + index.groups[group].least as usize;
        match self.last {
            Some((score, slot)) if index.ids.get(slot as usize) < index.ids.get(least) => {
                self.floor.max(score.next_up())
            }
            _ => self.floor,
        }
    }

    /// Raises the floor by the `rows` of one group, of which there are at least k.
    pub fn raise(&mut self, index: &Index, rows: Bits, highs: &[f32; GROUP], width: f32) {
        let (mut values, mut count) = (*highs, GROUP);
        if rows.count() < GROUP {
            count = 0;
            rows.each(|row| {
                values[count % GROUP] = highs[row];
                count += 1;
            });
        }
        self.floor = self.floor.max(index.kernel.near_kth(&values[..count], self.k) - width);
    }

    /// Adds rows whose scores are at most `width` below their `highs`.
    #[inline(always)]
    pub fn add(
        &mut self,
        index: &Index,
        query: &[f32],
        group: usize,
        rows: Bits,
        highs: &[f32; GROUP],
        width: f32,
    ) {
        rows.each(|row| self.push(highs[row] - width, highs[row], (group * GROUP + row) as u32));
        self.tend(index, query, width == 0.0);
    }

    pub fn add_unscored(&mut self, index: &Index, query: &[f32], group: usize, rows: Bits) {
        rows.each(|row| self.unscored.push((group * GROUP + row) as u32));
        if self.unscored.len() >= BATCH {
            self.score_unscored(index, query);
            self.tend(index, query, false);
        }
    }

    /// Scores the rows at once, and raises the floor by them.
    pub fn add_slots(&mut self, index: &Index, query: &[f32], slots: &[u32]) {
        if !slots.is_empty() {
            self.unscored.extend(slots);
            self.score_unscored(index, query);
            self.tighten(index);
        }
    }

    #[inline(always)]
    fn push(&mut self, low: f32, high: f32, slot: u32) {
        self.lows.push(low);
        self.highs.push(high);
        self.slots.push(slot);
    }

    /// Now and then, raises the floor and drops the rows below it.
    #[inline(always)]
    fn tend(&mut self, index: &Index, query: &[f32], exact: bool) {
        if self.slots.len() >= self.limit {
            self.tighten(index);
            // A rising floor drops rows with wide bounds for nothing, but never exact ties.
            if self.slots.len() > (self.k + 8) * if exact { 4 } else { 48 } {
                self.settle(index, query);
            }
            self.limit = self.slots.len() + self.slots.len() / 2 + 8;
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        self.floor = self.floor.max(other.floor);
        self.lows.extend(&other.lows);
        self.highs.extend(&other.highs);
        self.slots.extend(&other.slots);
        self.unscored.extend(&other.unscored);
    }

    /// The best k rows, best first.
    pub fn finish(&mut self, index: &Index, query: &[f32]) -> Vec<Hit> {
        self.tighten(index);
        if self.slots.len() > 2 * self.k {
            // The likeliest k come first: their scores lift the floor by the width of the bounds.
            self.score(index, query, index.kernel.near_kth(&self.highs, self.k));
            self.tighten(index);
        }
        self.score(index, query, f32::NEG_INFINITY);
        self.tighten(index);
        let mut keys = self.keys();
        keys.sort_unstable();
        for tied in keys.chunk_by_mut(|a, b| a >> 32 == b >> 32).filter(|run| run.len() > 1) {
            tied.sort_unstable_by_key(|&key| index.ids.get(key as u32 as usize));
        }
        keys.into_iter().take(self.k).map(hit).collect()
    }

    pub fn tighten(&mut self, index: &Index) {
        if self.slots.len() < self.k {
            return;
        }
        self.floor = self.floor.max(index.kernel.near_kth(&self.lows, self.k));
        let length = self.slots.len();
        let (lows, highs) = (&mut self.lows[..length], &mut self.highs[..length]);
        let mut kept = 0;
        for at in 0..length {
            let high = highs[at];
            (lows[kept], highs[kept], self.slots[kept]) = (lows[at], high, self.slots[at]);
            kept += usize::from(high >= self.floor);
        }
        self.truncate(kept);
    }

    /// Keeps only k of many rows that their bounds cannot tell apart.
    fn settle(&mut self, index: &Index, query: &[f32]) {
        self.score(index, query, f32::NEG_INFINITY);
        let mut keys = self.keys();
        if keys.len() < self.k {
            return;
        }
        let order = |&key: &i64| (key >> 32, index.ids.get(key as u32 as usize));
        let last = hit(*keys.select_nth_unstable_by_key(self.k - 1, order).1);
        (self.floor, self.last) = (self.floor.max(last.0), Some(last));
        self.truncate(0);
        for (score, slot) in keys.into_iter().take(self.k).map(hit) {
            self.push(score, score, slot);
        }
    }

    /// Scores the rows whose upper bound is at least `least`, and drops those below the floor.
    fn score(&mut self, index: &Index, query: &[f32], least: f32) {
        let mut kept = 0;
        for at in 0..self.slots.len() {
            let (low, high, slot) = (self.lows[at], self.highs[at], self.slots[at]);
            if low != high && high >= least {
                self.unscored.push(slot);
            } else {
                (self.lows[kept], self.highs[kept], self.slots[kept]) = (low, high, slot);
                kept += 1;
            }
        }
        self.truncate(kept);
        self.score_unscored(index, query);
    }

    fn score_unscored(&mut self, index: &Index, query: &[f32]) {
        let mut unscored = std::mem::take(&mut self.unscored);
        let (mut rows, mut scores) = ([query; BATCH], [0.0; BATCH]);
        for slots in unscored.chunks(BATCH) {
            rows.iter_mut().zip(slots).for_each(|(row, &slot)| *row = index.row(slot as usize));
            index.kernel.score_rows(&rows[..slots.len()], query, &mut scores);
            for (&slot, score) in slots.iter().zip(scores) {
                if score >= self.floor {
                    self.push(score, score, slot);
                }
            }
        }
        unscored.clear();
        self.unscored = unscored;
    }

    /// Scored rows as integers that sort best first: the score above, the slot below.
    fn keys(&self) -> Vec<i64> {
        // Adding 0 turns -0 into 0.
        let rank = |score: f32| i64::from(!ordered((score + 0.0).to_bits() as i32));
        self.highs
            .iter()
            .zip(&self.slots)
            .map(|(&s, &slot)| rank(s) << 32 | i64::from(slot))
            .collect()
    }

    fn truncate(&mut self, length: usize) {
        self.lows.truncate(length);
        self.highs.truncate(length);
        self.slots.truncate(length);
    }
}

fn hit(key: i64) -> Hit {
    (f32::from_bits(ordered(!(key >> 32) as i32) as u32), key as u32)
}
