//! A search from end to end: checks, filters, and the split of a batch into blocks and threads.

use crate::bits::Bits;
use crate::block::Workspace;
use crate::error::{Result, require};
use crate::filter::Rule;
use crate::ids::Ids;
use crate::index::{Index, Matrix};
use crate::kernel::PACK;
use crate::pool;
use std::cell::RefCell;

/// Queries in a block: enough to hide the reading of a group behind its arithmetic.
const BLOCK: usize = 64;
/// Short rows are padded to k, but not past this or the size of the index, whichever is more.
const MAX_PADDING: usize = 1024;
const MAX_RESULTS: usize = 1 << 28;

pub struct Request<'a> {
    pub queries: Matrix<'a>,
    pub k: usize,
    pub threads: usize,
    /// Holds for every query.
    pub rule: &'a Rule,
    /// Holds besides: one for each query, or none at all.
    pub rules: &'a [Rule],
}

/// A row of `width` entries for each query, best first.
pub struct Found {
    pub width: usize,
    /// The entries in each row that are not padding.
    pub counts: Vec<usize>,
    /// The ids of those entries, row after row.
    pub ids: Ids,
    /// Padded with -∞.
    pub scores: Vec<f32>,
}

impl Index {
    pub fn search(&self, request: &Request) -> Result<Found> {
        let Request { queries, k, threads, .. } = *request;
        self.check_dims(queries, "query row")?;
        for at in 0..queries.rows {
            let finite = queries.row(at).iter().fold(true, |all, value| all & value.is_finite());
            require!(finite, "query row {at} holds NaN or infinity (as float32)");
        }
        let width = k.min(self.len().max(MAX_PADDING));
        require!(
            queries.rows * width <= MAX_RESULTS,
            "{} queries with k = {k} ask for over {MAX_RESULTS} results; send fewer at a time",
            queries.rows
        );
        let eligible = request.rule.apply(self, &self.live)?;
        let mut counts = vec![0; queries.rows];
        let mut slots = vec![0; queries.rows * width];
        let mut scores = vec![f32::NEG_INFINITY; queries.rows * width];

        if width > 0 && !self.is_empty() {
            // Threads take blocks if there are enough to go round, and else parts of the index.
            let by_block = queries.rows >= 2 * PACK * threads
                && threads > 1
                && pool::is_worthwhile(queries.rows * self.len() * self.dims);
            let (outer, inner) = if by_block { (threads, 1) } else { (1, threads) };
            let size = queries.rows.div_ceil(outer).next_multiple_of(PACK).clamp(PACK, BLOCK);
            let outputs = slots.chunks_mut(size * width).zip(scores.chunks_mut(size * width));
            let mut blocks = counts.chunks_mut(size).zip(outputs).enumerate().map(
                |(at, (counts, (slots, scores)))| Block { first: at * size, counts, slots, scores },
            );
            let answer = |block| self.answer(request, &eligible, inner, block);
            if outer == 1 {
                blocks.try_for_each(answer)?;
            } else {
                let outcomes = pool::share(outer, blocks, |mut blocks| blocks.try_for_each(answer));
                outcomes.into_iter().collect::<Result<()>>()?;
            }
        }
        let mut kept = 0;
        for (row, &count) in counts.iter().enumerate() {
            slots.copy_within(row * width..row * width + count, kept);
            kept += count;
        }
        let ids = self.ids.pick(slots[..kept].iter().map(|&slot| slot as usize));
        Ok(Found { width, counts, ids, scores })
    }

    fn answer(
        &self,
        request: &Request,
        shared: &[Bits],
        threads: usize,
        block: Block,
    ) -> Result<()> {
        thread_local!(static WORKSPACE: RefCell<Workspace> = RefCell::default());
        let Block { first, counts, slots, scores } = block;
        let (count, width) = (counts.len(), slots.len() / counts.len());
        let rules = request.rules.iter().skip(first).take(count);
        let own: Vec<_> = rules.map(|rule| rule.apply(self, shared)).collect::<Result<_>>()?;
        let eligible: Vec<&[Bits]> =
            (0..count).map(|at| own.get(at).map_or(shared, |own| own)).collect();
        let vectors = &request.queries.values[first * self.dims..][..count * self.dims];
        WORKSPACE.with_borrow_mut(|workspace| {
            let answers = workspace.answer(self, vectors, &eligible, width, threads);
            for (at, hits) in answers.into_iter().enumerate() {
                counts[at] = hits.len();
                for (place, (score, slot)) in (at * width..).zip(hits) {
                    (scores[place], slots[place]) =
                        ((f64::from(score) * workspace.factor(at)) as f32, slot);
                }
            }
            if width > MAX_PADDING {
                // Too large to keep for the next search.
                *workspace = Workspace::default();
            }
        });
        Ok(())
    }
}

/// Some consecutive queries' share of the results.
struct Block<'a> {
    first: usize,
    counts: &'a mut [usize],
    slots: &'a mut [u32],
    scores: &'a mut [f32],
}
