//! Finds the effort that a recall takes on these rows, by trying queries whose answers are known.
//!
//! `misses` takes the scores within a list to be normally distributed. Real rows have heavier
//! tails, by how much only a trial can tell. Its queries are rows that k-means has not seen, alone
//! and in sums, as a user is a mix of items. The hardest kind decides.

use super::{Lists, Prober};
use crate::bits::Bits;
use crate::block::{Question, Workspace};
use crate::index::Index;
use crate::kernel::GROUP;
use crate::vector::norm;
use std::sync::OnceLock;

/// The most queries of each kind.
pub const QUERIES: usize = 1000;
/// How many rows the sums have.
const TERMS: [usize; 3] = [2, 4, 8];
/// Recalls are rounded up to a whole number of these steps, of which this many halve the misses.
const STEPS: usize = 8;
/// A trial cannot vouch for fewer misses than 2⁻¹⁰.
const MOST_STEPS: usize = 10 * STEPS;
const MOST_EFFORT: f32 = 40.0;
/// The effort for each halving of the misses that rows without any structure take. No trial can
/// lower that, since a query may be unrelated to the rows' structure.
const LEAST_EFFORT: f32 = 0.75;
/// Sums stand in for every other kind of query, so what they add to that is raised by this share.
const CAUTION: f32 = 0.6;

/// For each power of two of k and each step of recall, the effort once it is known.
pub struct Calibration(Vec<OnceLock<Option<f32>>>);

impl Default for Calibration {
    fn default() -> Self {
        Self(vec![OnceLock::new(); 32 * MOST_STEPS])
    }
}

impl Lists {
    /// The effort to give [`Prober::answer`], or `None` if only exact search is sure to do.
    pub fn effort(&self, index: &Index, k: usize, recall: f32) -> Option<f32> {
        let step = (-(1.0 - recall).log2() * STEPS as f32).ceil() as usize;
        let power = k.ilog2() as usize;
        let known = self.calibration.0[power * MOST_STEPS..][..MOST_STEPS].get(step)?;
        *known.get_or_init(|| self.calibrate(index, 1 << power, step as f32 / STEPS as f32))
    }

    /// For a share of misses of 2 to the power of -`halvings`.
    fn calibrate(&self, index: &Index, k: usize, halvings: f32) -> Option<f32> {
        let least = LEAST_EFFORT * halvings;
        let least_for = |trial: &Trial| trial.least_effort(index, self, least, (-halvings).exp2());
        let mut slots: Vec<usize> = self.latecomers().collect();
        fastrand::Rng::with_seed(0).shuffle(&mut slots);
        slots.truncate((16 * QUERIES / k).clamp(QUERIES / 5, QUERIES).min(index.len() / 8));

        let mut rows = Trial::of_sums(index, &slots, 1, k);
        slots.iter().for_each(|slot| rows.eligible[slot / GROUP].remove(slot % GROUP));
        let mut effort = least_for(&rows)?;
        for terms in TERMS {
            let needed = least_for(&Trial::of_sums(index, &slots, terms, k))?;
            effort = effort.max(needed + CAUTION * (needed - least));
        }
        rows.beats_exact_search(index, self, effort).then_some(effort)
    }
}

struct Trial {
    queries: Vec<Vec<f32>>,
    eligible: Vec<Bits>,
    k: usize,
}

impl Trial {
    /// A query for each slot: the sum of the directions of so many rows, starting with its own.
    fn of_sums(index: &Index, slots: &[usize], terms: usize, k: usize) -> Self {
        let sum = |first: usize| {
            let mut sum = vec![0.0; index.dims];
            for row in (first..first + terms).map(|at| index.row(slots[at % slots.len()])) {
                let inverse = norm(row).max(f64::MIN_POSITIVE).recip();
                sum.iter_mut()
                    .zip(row)
                    .for_each(|(sum, &x)| *sum += (f64::from(x) * inverse) as f32);
            }
            sum
        };
        Self { queries: (0..slots.len()).map(sum).collect(), eligible: index.live.clone(), k }
    }

    /// The least effort from `effort` up that misses no more than `share` of the best k.
    fn least_effort(
        &self,
        index: &Index,
        lists: &Lists,
        mut effort: f32,
        share: f32,
    ) -> Option<f32> {
        let allowed = share * (self.queries.len() * self.k) as f32;
        let mut open: Vec<_> = self.queries.iter().zip(self.kth_scores(index)).collect();
        let mut prober = Prober::default();
        while effort <= MOST_EFFORT {
            let (mut misses, mut squares) = (0, 0);
            // A query that has missed nothing will not with more effort either.
            open.retain(|(query, kth)| {
                let hits = prober.answer(index, lists, query, &self.eligible, self.k, effort);
                let missed = hits.map_or(0, |hits| hits.iter().filter(|hit| hit.0 < *kth).count());
                (misses, squares) = (misses + missed, squares + missed * missed);
                missed > 0
            });
            // Two standard errors are for the luck of the sample.
            if misses as f32 + 2.0 * (squares as f32 + 1.0).sqrt() <= allowed {
                return Some(effort);
            }
            effort += 0.25 + effort / 16.0;
        }
        None
    }

    fn beats_exact_search(&self, index: &Index, lists: &Lists, effort: f32) -> bool {
        let (mut prober, few) = (Prober::default(), &self.queries[..self.queries.len().min(64)]);
        let cost = |query: &Vec<f32>| {
            prober.answer(index, lists, query, &self.eligible, self.k, effort);
            prober.cost(index, lists)
        };
        few.iter().map(cost).sum::<usize>() < few.len() * index.len() * index.dims
    }

    fn kth_scores(&self, index: &Index) -> Vec<f32> {
        let mut workspace = Workspace::default();
        let answers = self.queries.chunks(crate::block::BLOCK).flat_map(|queries| {
            let question = |(at, vector)| Question { at, vector, eligible: &self.eligible };
            let questions: Vec<_> =
                queries.iter().map(Vec::as_slice).enumerate().map(question).collect();
            workspace.answer(index, &questions, self.k, 1)
        });
        answers.map(|hits| hits[self.k - 1].0).collect()
    }
}
