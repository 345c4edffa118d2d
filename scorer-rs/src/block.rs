//! Answers a block of queries in one pass over the index.
//!
//! 1. Score every group's centroid.
//! 2. Take each query through its most promising groups, which sets a high floor early.
//! 3. Take all the queries through the other groups together, so that each is read once.
//! 4. Score in float32 what is left on each shortlist.

use crate::bits::Bits;
use crate::index::Index;
use crate::kernel::{GROUP, PACK};
use crate::pool;
use crate::query::Query;
use crate::shortlist::Hit;
use crate::sweep::{Progress, Sweep, Task};
use std::slice::from_mut;

/// Queries in a block: enough to hide the reading of a group behind its arithmetic.
pub const BLOCK: usize = 64;
/// A group with no more eligible rows than this has them scored one by one.
const FEW: usize = 6;
/// Groups that a thread takes at a time.
const RUN: usize = 8;

/// A query, the rows that it may return, and its place in the caller's block.
pub struct Question<'a> {
    pub at: usize,
    pub vector: &'a [f32],
    pub eligible: &'a [Bits],
}

/// Buffers that outlive a block: allocating them costs as much as a small search.
#[derive(Default)]
pub struct Workspace {
    queries: Vec<Query>,
    states: Vec<Progress>,
    bases: Vec<f32>,
    promises: Vec<f32>,
    groups: Vec<usize>,
    backwards: bool,
    sweep: Sweep,
}

impl Workspace {
    /// The best `k` (at least 1) for each question.
    pub fn answer(
        &mut self,
        index: &Index,
        questions: &[Question],
        k: usize,
        threads: usize,
    ) -> Vec<Vec<Hit>> {
        let (count, groups) = (questions.len(), index.groups.len());
        self.prepare(index, questions, k);
        for (at, question) in questions.iter().enumerate() {
            self.seed(index, at, question.eligible);
        }
        let tasks: Vec<Task> = (self.queries.iter().zip(questions).zip(self.bases.chunks(groups)))
            .map(|((query, question), bases)| Task { query, eligible: question.eligible, bases })
            .collect();
        let states = &mut self.states[..count];
        let needed = |&group: &usize| {
            tasks
                .iter()
                .zip(&*states)
                .any(|(task, state)| task.needs(index, group, state.shortlist.floor))
        };
        self.groups.clear();
        self.groups.extend((0..groups).filter(needed));
        // The end of the last pass is still in the core's own cache, so this one starts there.
        // Memory, though, is quickest when read forwards.
        self.backwards = !self.backwards && !self.queries[0].coded.from_memory;
        if self.backwards {
            self.groups.reverse();
            self.groups.chunks_mut(RUN).for_each(<[usize]>::reverse);
        }
        if threads > 1 && pool::is_worthwhile(self.groups.len() * GROUP * index.dims * count) {
            share(index, &self.groups, &tasks, states, threads);
        } else {
            self.groups.iter().for_each(|&group| self.sweep.visit(index, group, &tasks, states));
        }
        let finish = |(task, state): (&Task, &mut Progress)| {
            state.shortlist.finish(index, &task.query.values)
        };
        tasks.iter().zip(states).map(finish).collect()
    }

    /// What a score of query `at` has to be multiplied by.
    pub fn factor(&self, at: usize) -> f64 {
        self.queries[at].factor
    }

    fn prepare(&mut self, index: &Index, questions: &[Question], k: usize) {
        let (count, groups) = (questions.len(), index.groups.len());
        self.queries.resize_with(count, Query::default);
        self.states.resize_with(count, Progress::default);
        for (at, question) in questions.iter().enumerate() {
            self.queries[at].set(index, question.vector);
            self.states[at].reset(k, f32::NEG_INFINITY);
        }
        self.bases.resize(count * groups, 0.0);
        for (queries, bases) in self.queries.chunks(PACK).zip(self.bases.chunks_mut(PACK * groups))
        {
            let values: [&[f32]; PACK] =
                std::array::from_fn(|i| &*queries[i % queries.len()].values);
            let mut bases = bases.chunks_mut(groups);
            let mut bases: [_; PACK] = std::array::from_fn(|_| bases.next().unwrap_or_default());
            index.kernel.score_matrix(&index.centroids, &values[..queries.len()], &mut bases);
        }
    }

    fn seed(&mut self, index: &Index, at: usize, eligible: &[Bits]) {
        let groups = index.groups.len();
        let (query, state) = (&self.queries[at], &mut self.states[at]);
        let bases = &mut self.bases[at * groups..][..groups];
        let reach = query.reach();
        self.promises.clear();
        self.promises.extend(
            bases
                .iter()
                .zip(&index.groups)
                .map(|(base, group)| base + reach * group.summary.radius),
        );
        let wanted = (groups / 16).clamp(1, 4 + state.shortlist.k() / 16).min(groups);
        let least = index.kernel.near_kth(&self.promises, wanted);
        self.groups.clear();
        self.groups
            .extend((0..groups).filter(|&group| self.promises[group] >= least).take(2 * wanted));
        self.groups.sort_unstable_by(|&a, &b| self.promises[b].total_cmp(&self.promises[a]));
        state.skip_sketches(self.groups.len());
        for &group in &self.groups {
            self.sweep.visit(index, group, &[Task { query, eligible, bases }], from_mut(state));
            bases[group] = f32::NEG_INFINITY;
        }
        state.shortlist.tighten(index);

        if !std::ptr::eq(eligible, &*index.live) {
            for (group, &rows) in eligible.iter().enumerate() {
                let ceiling = query.ceiling(bases[group], &index.groups[group]);
                if ceiling > state.shortlist.floor && rows.count() <= FEW {
                    state.shortlist.add_unscored(index, &query.values, group, rows);
                    bases[group] = f32::NEG_INFINITY;
                }
            }
        }
    }
}

/// Deals the groups out to threads, each with shortlists of its own, and merges those.
fn share(index: &Index, groups: &[usize], tasks: &[Task], states: &mut [Progress], threads: usize) {
    let parts = pool::share(threads, groups.chunks(RUN), |parts| {
        let mut own: Vec<Progress> = states.iter().map(|_| Progress::default()).collect();
        for (own, state) in own.iter_mut().zip(&*states) {
            own.reset(state.shortlist.k(), state.shortlist.floor);
        }
        let mut sweep = Sweep::default();
        parts.flatten().for_each(|&group| sweep.visit(index, group, tasks, &mut own));
        own
    });
    for part in parts {
        for (state, own) in states.iter_mut().zip(&part) {
            state.shortlist.absorb(&own.shortlist);
        }
    }
}
