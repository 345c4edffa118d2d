//! Answers one query from the lists, in rounds that grow.
//!
//! 1. Rank the lists by their chance of holding rows above the floor.
//! 2. Scan the codes of the best, which gives each row a score that it is unlikely to exceed.
//! 3. Score in float32 the rows where that reaches the floor, which raises the floor.
//! 4. Stop once the other lists are expected to hold few enough of the best k.

use super::lists::{CENTROID_BITS, Lists, VACANT};
use super::misses::{HOPELESS, Outlook};
use super::quantize::{ERROR, middle};
use crate::bits::Bits;
use crate::index::Index;
use crate::kernel::{BLOCK, Estimator, GROUP};
use crate::query::Query;
use crate::shortlist::{Hit, Shortlist};

/// Lists in the first round, and how many times more each further round may take.
const FIRST_LISTS: usize = 3;
const GROWTH: usize = 4;
/// Bins of a sixteenth of a deviation, in the histogram of ranks.
const BINS: usize = 64;
/// What a row costs besides the reading of its codes, in bytes' worth of time.
const ROW_OVERHEAD: usize = 48;

/// One query's state, and buffers that outlive it.
#[derive(Default)]
pub struct Prober {
    pub query: Query,
    shortlist: Shortlist,
    rotated: Vec<f32>,
    spare: Vec<f32>,
    words: Vec<[i8; 4]>,
    /// What 1 in `words` stands for, and their sum.
    unit: f32,
    sum: f32,
    bases: Vec<f32>,
    ranks: Vec<f32>,
    misses: Vec<f32>,
    /// The lists of this round, the blocks that they have, and a value for each row of those.
    chosen: Vec<u32>,
    blocks: Vec<u32>,
    highs: Vec<f32>,
    hits: Vec<u32>,
    /// The sum, over the rows scanned, of the square of (score - base) / radius; and their number.
    squares: f32,
    scanned: usize,
    rescored: usize,
}

impl Prober {
    /// Most of the best `k` rows, or `None` where exact search is the quicker. In theory, each unit
    /// of `effort` halves the misses.
    pub fn answer(
        &mut self,
        index: &Index,
        lists: &Lists,
        vector: &[f32],
        eligible: &[Bits],
        k: usize,
        effort: f32,
    ) -> Option<Vec<Hit>> {
        (self.squares, self.scanned, self.rescored) = (0.0, 0, 0);
        let length = self.query.normalise(index, vector) as f32;
        if length == 0.0 {
            return None;
        }
        self.shortlist.reset(k, f32::NEG_INFINITY);
        self.score_centroids(index, lists);

        let allowed = (-effort).exp2() * k as f32;
        // A row is lost if it is near the floor and estimated this many deviations too low.
        let deviations = 0.75 * effort.sqrt();
        let isotropic = length / (index.dims as f32).sqrt();
        let mut wanted = FIRST_LISTS + 4 * k * lists.lists.len() / index.len();
        loop {
            let floor = self.shortlist.floor;
            let is_last = if floor == f32::NEG_INFINITY {
                self.choose_by_promise(index, lists, 3.0 * isotropic, wanted);
                self.chosen.is_empty()
            } else {
                let spread = (self.squares / self.scanned as f32).sqrt().max(isotropic);
                let (shapes, bases) = (&lists.shapes, &self.bases[..]);
                let outlook = Outlook { shapes, bases, floor, spread, length };
                let misses = index.kernel.rank_lists(&outlook, &mut self.ranks, &mut self.misses);
                self.choose_by_rank(index, misses - allowed, wanted)
            };
            self.scan(index, lists, deviations * ERROR * length, deviations);
            self.rescore(index, lists, eligible)?;
            if is_last {
                return Some(self.shortlist.finish(index, &self.query.values));
            }
            wanted = wanted.saturating_mul(GROWTH);
        }
    }

    /// What the last answer cost, in the bytes that exact search would scan in that time.
    pub fn cost(&self, index: &Index, lists: &Lists) -> usize {
        let row = lists.rotation.width * lists.bits / 8 + ROW_OVERHEAD;
        self.scanned * row + self.rescored * 2 * size_of::<f32>() * index.dims
    }

    fn estimator(&self, bits: usize, base: f32, margin: f32) -> Estimator<'_> {
        let bias = -self.unit * self.sum * middle(bits);
        Estimator { words: &self.words, bits, unit: self.unit, bias, margin, base }
    }

    fn score_centroids(&mut self, index: &Index, lists: &Lists) {
        let kernel = index.kernel;
        self.rotated.clone_from(&self.query.values);
        kernel.rotate(&lists.rotation, &mut self.rotated, &mut self.spare);
        (self.unit, self.sum) = kernel.quantize_query(&self.rotated, &mut self.words);
        let mut base = [0.0];
        kernel.score_rows(&[&lists.mean], &self.query.values, &mut base);
        let (mut bases, padded) = (std::mem::take(&mut self.bases), lists.shapes.sizes.len());
        bases.resize(padded, 0.0);
        self.ranks.resize(padded, 0.0);
        self.misses.resize(padded, 0.0);
        let codes = lists.centroid_codes.run(0..padded / BLOCK);
        kernel.estimate(codes, codes, &self.estimator(CENTROID_BITS, base[0], 0.0), &mut bases);
        bases[lists.lists.len()..].fill(f32::NEG_INFINITY);
        self.bases = bases;
    }

    /// Until k rows have been found there is no floor, so a guess at each list's best score serves.
    fn choose_by_promise(&mut self, index: &Index, lists: &Lists, reach: f32, wanted: usize) {
        for ((rank, base), radius) in
            self.ranks.iter_mut().zip(&self.bases).zip(&lists.shapes.radii)
        {
            *rank = base + reach * radius;
        }
        self.choose(index, f32::MIN, wanted);
    }

    /// Chooses no more lists than it takes to be rid of `excess` misses, and returns whether that
    /// ends the search.
    fn choose_by_rank(&mut self, index: &Index, mut excess: f32, wanted: usize) -> bool {
        if excess <= 0.0 {
            self.chosen.clear();
            return true;
        }
        let least = self.choose(index, HOPELESS.next_up(), wanted);
        // A histogram is quicker than a sort.
        let bin = |list: u32| (((self.ranks[list as usize] - least) * 16.0) as usize).min(BINS - 1);
        let mut misses = [0.0; BINS];
        self.chosen.iter().for_each(|&list| misses[bin(list)] += self.misses[list as usize]);
        let last = misses.iter().rposition(|misses| {
            excess -= misses;
            excess <= 0.0
        });
        if let Some(last) = last {
            self.chosen.retain(|&list| bin(list) >= last);
        }
        last.is_some() || self.chosen.is_empty()
    }

    /// Chooses about `wanted` lists of the highest ranks, none below `least`; returns the cut-off.
    fn choose(&mut self, index: &Index, least: f32, wanted: usize) -> f32 {
        let least = index.kernel.rough_kth(&self.ranks, wanted.min(self.ranks.len())).max(least);
        index.kernel.between(&self.ranks, least, f32::INFINITY, &mut self.chosen);
        least
    }

    fn scan(&mut self, index: &Index, lists: &Lists, margin: f32, deviations: f32) {
        let blocks_of = |list: u32| {
            let places = &lists.lists[list as usize].places;
            places.start / BLOCK..places.end.div_ceil(BLOCK)
        };
        self.blocks.clear();
        for &list in &self.chosen {
            self.blocks.extend(blocks_of(list).map(|at| at as u32));
        }
        let mut highs = std::mem::take(&mut self.highs);
        highs.resize(highs.len().max(self.blocks.len() * BLOCK), 0.0);
        let mut done = 0;
        for (at, &number) in self.chosen.iter().enumerate() {
            let (mut blocks, number) = (blocks_of(number), number as usize);
            let (list, radius) = (&lists.lists[number], lists.shapes.radii[number]);
            let next = lists.codes.run(blocks_of(self.chosen[(at + 1).min(self.chosen.len() - 1)]));
            // The query's codes are within half a unit, and float32 has its limits too.
            let error = 0.3 * self.unit * list.centroid_norm + 1e-6 * lists.shapes.norms[number];
            let estimator =
                self.estimator(lists.bits, self.bases[number] + deviations * error, margin);
            let (mut squares, start) = (0.0, done);
            while !blocks.is_empty() {
                let (codes, count) = lists.codes.take_run(&mut blocks);
                squares += index.kernel.estimate(codes, next, &estimator, &mut highs[done..]);
                done += count * BLOCK;
            }
            highs[start + list.places.len()..done].fill(f32::NEG_INFINITY);
            self.squares += squares / (radius * radius).max(1e-36);
            self.scanned += list.places.len();
            self.bases[number] = f32::NEG_INFINITY;
        }
        self.highs = highs;
    }

    /// Takes the likeliest rows first, since their scores rule out many others.
    fn rescore(&mut self, index: &Index, lists: &Lists, eligible: &[Bits]) -> Option<()> {
        let (kernel, highs) = (index.kernel, &self.highs[..self.blocks.len() * BLOCK]);
        let (mut wanted, mut done_from) =
            (self.shortlist.k() + self.shortlist.k() / 4, f32::INFINITY);
        while done_from > self.shortlist.floor.max(f32::MIN) {
            let mut least = self.shortlist.floor.max(f32::MIN);
            if kernel.count_reaching(highs, least) > 2 * wanted {
                least = least.max(kernel.rough_kth(highs, wanted)).min(done_from);
            }
            kernel.between(highs, least, done_from, &mut self.hits);
            for hit in &mut self.hits {
                let block = self.blocks[*hit as usize / BLOCK] as usize;
                *hit = lists.slots[block * BLOCK + *hit as usize % BLOCK];
            }
            self.hits.retain(|&slot| {
                slot != VACANT && eligible[slot as usize / GROUP].contains(slot as usize % GROUP)
            });
            self.rescored += self.hits.len();
            if self.rescored > index.len() / 8 {
                return None;
            }
            self.shortlist.add_slots(index, &self.query.values, &self.hits);
            (wanted, done_from) = (4 * wanted, least);
        }
        Some(())
    }
}
