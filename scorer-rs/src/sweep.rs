//! Takes queries through groups, choosing for each pair the cheapest way to rule rows out.

use crate::bits::Bits;
use crate::index::Index;
use crate::kernel::{GROUP, PACK, Probe, Sheet};
use crate::query::Query;
use crate::shortlist::Shortlist;

/// With more rows than this that the scan leaves undecided, float32 for the group is cheaper.
const CROWD: usize = 48;

/// What stays the same while one query is answered.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub query: &'a Query,
    pub eligible: &'a [Bits],
    /// The score of each group's centroid, or -∞ for a group that needs no visit.
    pub bases: &'a [f32],
}

/// What changes.
#[derive(Default)]
pub struct Progress {
    pub shortlist: Shortlist,
    /// Scans in a row that left a crowd, and so were wasted.
    failures: u32,
    /// Groups to score in float32 before a scan is tried again.
    pause: u32,
}

impl Progress {
    pub fn reset(&mut self, k: usize, floor: f32) {
        self.shortlist.reset(k, floor);
        (self.failures, self.pause) = (0, 0);
    }
}

impl Task<'_> {
    #[inline(always)]
    pub fn needs(&self, index: &Index, group: usize, floor: f32) -> bool {
        self.query.ceiling(self.bases[group], &index.groups[group].summary) > floor
    }
}

pub struct Sweep<'a> {
    index: &'a Index,
    sheets: [Sheet; PACK],
    /// The queries that want the current group scanned, and those that want it scored.
    scanning: Vec<usize>,
    scoring: Vec<usize>,
}

impl<'a> Sweep<'a> {
    pub fn new(index: &'a Index) -> Self {
        Self { index, sheets: [Sheet::BLANK; PACK], scanning: Vec::new(), scoring: Vec::new() }
    }

    /// Offers the rows of `group` to each task's shortlist. `next` is a guess at what follows.
    pub fn visit(&mut self, group: usize, next: usize, tasks: &[Task], states: &mut [Progress]) {
        self.scanning.clear();
        self.scoring.clear();
        for (at, (task, state)) in tasks.iter().zip(&mut *states).enumerate() {
            if !task.needs(self.index, group, state.shortlist.floor) {
                continue;
            } else if state.pause > 0 {
                state.pause -= 1;
                self.scoring.push(at);
            } else {
                self.scanning.push(at);
            }
        }
        for first in (0..self.scanning.len()).step_by(PACK) {
            self.scan(group, next, first, tasks, states);
        }
        for first in (0..self.scoring.len()).step_by(PACK) {
            self.score(group, first, tasks, states);
        }
    }

    fn scan(
        &mut self,
        group: usize,
        next: usize,
        first: usize,
        tasks: &[Task],
        states: &mut [Progress],
    ) {
        let index = self.index;
        let pack = &self.scanning[first..self.scanning.len().min(first + PACK)];
        let summary = &index.groups[group].summary;
        let mut probes = [Probe::default(); PACK];
        for (probe, &at) in probes.iter_mut().zip(pack) {
            *probe =
                tasks[at].query.probe(tasks[at].bases[group], summary, states[at].shortlist.floor);
        }
        let (codes, ahead) = (index.codes.block(group), index.codes.block(next));
        index.kernel.scan(codes, ahead, &probes[..pack.len()], &mut self.sheets);

        for (sheet, &at) in self.sheets.iter().zip(pack) {
            let (task, state) = (&tasks[at], &mut states[at]);
            let mut hits = sheet.hits.and(task.eligible[group]);
            if hits.is_empty() {
                state.failures = 0;
                continue;
            }
            let (shortlist, width) = (&mut state.shortlist, 2.0 * task.query.slack(summary));
            if hits.count() > CROWD / 2 {
                hits = thin(index, shortlist, hits, sheet, width);
                let certain = index.kernel.reaching(&sheet.highs, shortlist.floor + width);
                if hits.without(certain).count() > CROWD {
                    state.pause = (1 << state.failures) - 1;
                    state.failures = (state.failures + 1).min(6);
                    self.scoring.push(at);
                    continue;
                }
            }
            state.failures = 0;
            shortlist.add(group, hits, &sheet.highs, width);
            shortlist.tend(index, &task.query.values);
        }
    }

    fn score(&mut self, group: usize, first: usize, tasks: &[Task], states: &mut [Progress]) {
        let index = self.index;
        let pack = &self.scoring[first..self.scoring.len().min(first + PACK)];
        let mut queries: [&[f32]; PACK] = [&[]; PACK];
        for (query, &at) in queries.iter_mut().zip(pack) {
            *query = &tasks[at].query.values;
        }
        let used = index.groups[group].used as usize;
        let mut scores = self.sheets.each_mut().map(|sheet| &mut sheet.highs[..used]);
        index.kernel.score_matrix(index.rows.block(group), &queries[..pack.len()], &mut scores);

        for (sheet, &at) in self.sheets.iter().zip(pack) {
            let shortlist = &mut states[at].shortlist;
            let hits = index.kernel.reaching(&sheet.highs, shortlist.floor_for(index, group));
            let hits = thin(index, shortlist, hits.and(tasks[at].eligible[group]), sheet, 0.0);
            shortlist.add(group, hits, &sheet.highs, 0.0);
            shortlist.tend(index, &tasks[at].query.values);
        }
    }
}

/// Where one group has well over k hits, its own best rule out the others.
fn thin(index: &Index, shortlist: &mut Shortlist, hits: Bits, sheet: &Sheet, width: f32) -> Bits {
    if hits.count() < (2 * shortlist.k()).clamp(CROWD / 2, GROUP + 1) {
        return hits;
    }
    shortlist.raise(index, hits, &sheet.highs, width);
    hits.and(index.kernel.reaching(&sheet.highs, shortlist.floor))
}
