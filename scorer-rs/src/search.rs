//! A search from end to end: checks, filters, and the split of a batch into blocks and threads.

use crate::approximate::{Lists, Prober};
use crate::bits::Bits;
use crate::block::{BLOCK, Question, Workspace};
use crate::error::{Result, require};
use crate::filter::Rule;
use crate::ids::Ids;
use crate::index::{Index, Matrix};
use crate::kernel::PACK;
use crate::pool;
use crate::shortlist::Hit;
use std::cell::RefCell;

/// Short rows are padded to k, but not past this or the size of the index, whichever is more.
const MAX_PADDING: usize = 1024;
const MAX_RESULTS: usize = 1 << 28;
/// With fewer rows than this, or than this for each result, exact search is as quick as any.
const FEW_ROWS: usize = 4096;
const FEW_ROWS_A_RESULT: usize = 64;
/// So it is with a filter that allows less than one row in this many.
const SELECTIVE: usize = 64;

pub struct Request<'a> {
    pub queries: Matrix<'a>,
    pub k: usize,
    /// The share of the best k to find on average; 1 for exact search.
    pub recall: f32,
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
            let lists = self.lists_and_effort(width, request.recall);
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
            let answer = |block| self.answer(request, lists, &eligible, inner, block);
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

    /// What approximate search needs, built if need be, or `None` if the search is to be exact.
    fn lists_and_effort(&self, k: usize, recall: f32) -> Option<(&Lists, f32)> {
        if recall >= 1.0 || self.len() < FEW_ROWS.max(FEW_ROWS_A_RESULT * k) {
            return None;
        }
        let lists = self.lists.get_or_init(|| Lists::build(self)).as_ref()?;
        Some((lists, lists.effort(self, k, recall)?))
    }

    fn answer(
        &self,
        request: &Request,
        lists: Option<(&Lists, f32)>,
        shared: &[Bits],
        threads: usize,
        block: Block,
    ) -> Result<()> {
        thread_local!(static BUFFERS: RefCell<(Workspace, Prober)> = RefCell::default());
        let Block { first, counts, slots, scores } = block;
        let (count, width) = (counts.len(), slots.len() / counts.len());
        let rules = request.rules.iter().skip(first).take(count);
        let own: Vec<_> = rules.map(|rule| rule.apply(self, shared)).collect::<Result<_>>()?;
        let vectors = &request.queries.values[first * self.dims..][..count * self.dims];
        let mut write = |at: usize, hits: Vec<Hit>, factor: f64| {
            counts[at] = hits.len();
            for (place, (score, slot)) in (at * width..).zip(hits) {
                (scores[place], slots[place]) = ((f64::from(score) * factor) as f32, slot);
            }
        };
        BUFFERS.with_borrow_mut(|buffers| {
            let (workspace, prober) = buffers;
            let mut exact = Vec::new();
            for (at, vector) in vectors.chunks_exact(self.dims).enumerate() {
                let eligible = own.get(at).map_or(shared, |own| own);
                let mut rules = [request.rule].into_iter().chain(request.rules.get(first + at));
                let mut is_selective = || {
                    rules.any(|rule| rule.allow.is_some())
                        && are_fewer(eligible, self.len() / SELECTIVE)
                };
                let hits = lists.filter(|_| !is_selective()).and_then(|(lists, effort)| {
                    prober.answer(self, lists, vector, eligible, width, effort)
                });
                match hits {
                    Some(hits) => write(at, hits, prober.query.factor),
                    None => exact.push(Question { at, vector, eligible }),
                }
            }
            if !exact.is_empty() {
                let answers = workspace.answer(self, &exact, width, threads);
                for (number, hits) in answers.into_iter().enumerate() {
                    write(exact[number].at, hits, workspace.factor(number));
                }
            }
            if width > MAX_PADDING {
                // Too large to keep for the next search.
                *buffers = Default::default();
            }
        });
        Ok(())
    }
}

/// Whether the groups have fewer rows than `limit`. It counts no further than that.
fn are_fewer(groups: &[Bits], limit: usize) -> bool {
    let mut count = 0;
    groups.iter().all(|rows| {
        count += rows.count();
        count < limit
    })
}

/// Some consecutive queries' share of the results.
struct Block<'a> {
    first: usize,
    counts: &'a mut [usize],
    slots: &'a mut [u32],
    scores: &'a mut [f32],
}
