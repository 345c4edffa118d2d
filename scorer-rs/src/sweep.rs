//! Takes queries through a group in stages, each dearer and sharper than the one before:
//! the group's ceiling, its sketches, its codes, its float32 rows.

use crate::bits::Bits;
use crate::index::Index;
use crate::kernel::{GROUP, PACK, Probe, Sheet};
use crate::query::Query;
use crate::shortlist::Shortlist;

/// With more rows than this that the codes leave undecided, float32 for the group is cheaper.
const CROWD: usize = 96;
/// With fewer hits than this, adding them all is cheaper than looking at them.
const HANDFUL: usize = 24;

/// What stays the same while one query is answered.
#[derive(Clone, Copy)]
pub struct Task<'a> {
    pub query: &'a Query,
    pub eligible: &'a [Bits],
    /// The score of each group's centroid, or -∞ for a group that needs no visit.
    pub bases: &'a [f32],
}

impl Task<'_> {
    #[inline(always)]
    pub fn needs(&self, index: &Index, group: usize, floor: f32) -> bool {
        self.query.ceiling(self.bases[group], &index.groups[group]) > floor
    }
}

/// What changes.
#[derive(Default)]
pub struct Progress {
    pub shortlist: Shortlist,
    sketches: Backoff,
    codes: Backoff,
}

impl Progress {
    pub fn reset(&mut self, k: usize, floor: f32) {
        self.shortlist.reset(k, floor);
        (self.sketches, self.codes) = Default::default();
    }

    /// The most promising groups hold rows near the floor, which sketches cannot tell apart.
    pub fn skip_sketches(&mut self, groups: usize) {
        self.sketches.pause = groups as u32;
    }
}

/// Skips a stage for longer and longer while it keeps failing to settle groups.
#[derive(Default)]
struct Backoff {
    failures: u32,
    pause: u32,
}

impl Backoff {
    fn is_ready(&mut self) -> bool {
        let ready = self.pause == 0;
        self.pause = self.pause.saturating_sub(1);
        ready
    }

    fn record(&mut self, settled: bool) {
        self.failures = if settled { 0 } else { self.failures + 1 };
        self.pause = (self.failures * self.failures / 8).min(64);
    }
}

#[derive(Clone, Copy)]
struct Visit<'a> {
    index: &'a Index,
    group: usize,
    tasks: &'a [Task<'a>],
}

#[derive(Default)]
pub struct Sweep {
    sheets: [Sheet; PACK],
    /// The tasks that have yet to settle the current group, and those of them in a stage.
    waiting: Vec<usize>,
    staged: Vec<usize>,
}

impl Sweep {
    /// Offers the rows of `group` to each task's shortlist.
    pub fn visit(&mut self, index: &Index, group: usize, tasks: &[Task], states: &mut [Progress]) {
        let visit = Visit { index, group, tasks };
        let needs = |&at: &usize| tasks[at].needs(index, group, states[at].shortlist.floor);
        self.waiting.clear();
        self.waiting.extend((0..tasks.len()).filter(needs));
        if index.sketches.is_some() {
            self.stage(visit, states, |state| state.sketches.is_ready(), Self::scan_sketches);
        }
        self.stage(visit, states, |state| state.codes.is_ready(), Self::scan_codes);
        self.stage(visit, states, |_| true, Self::score);
    }

    /// Hands the waiting tasks that `join` to `run`, which puts back those that it cannot settle.
    #[inline(always)]
    fn stage(
        &mut self,
        visit: Visit,
        states: &mut [Progress],
        join: impl Fn(&mut Progress) -> bool,
        run: impl Fn(&mut Self, Visit, &[usize], &mut [Progress]),
    ) {
        if self.waiting.is_empty() {
            return;
        }
        let mut staged = std::mem::take(&mut self.staged);
        std::mem::swap(&mut staged, &mut self.waiting);
        self.waiting.clear();
        staged.retain(|&at| {
            let joins = join(&mut states[at]);
            if !joins {
                self.waiting.push(at);
            }
            joins
        });
        for pack in staged.chunks(PACK) {
            run(self, visit, pack, states);
        }
        self.staged = staged;
    }

    fn scan_sketches(&mut self, visit: Visit, pack: &[usize], states: &mut [Progress]) {
        let Visit { index, group, tasks } = visit;
        let sketches = index.sketches.as_ref().expect("checked by the caller");
        let mut probes = [Probe::default(); PACK];
        for (probe, &at) in probes.iter_mut().zip(pack) {
            let Task { query, bases, .. } = tasks[at];
            let base = bases[group] + query.rounding(&index.groups[group]);
            *probe = query.coded_sketch.probe(
                &sketches.summaries[group],
                base,
                states[at].shortlist.floor,
            );
        }
        index.kernel.scan(sketches.codes.block(group), &probes[..pack.len()], &mut self.sheets);

        // The codes are cheap for a batch, which shares the reading of them.
        let few = if tasks.len() < PACK { 16 } else { 3 };
        for (sheet, &at) in self.sheets.iter().zip(pack) {
            if !sheet.has_hits {
                states[at].sketches.record(true);
                continue;
            }
            let hits = sheet.hits.and(tasks[at].eligible[group]);
            let settled = hits.count() <= few;
            states[at].sketches.record(settled);
            if settled {
                states[at].shortlist.add_unscored(index, &tasks[at].query.values, group, hits);
            } else {
                self.waiting.push(at);
            }
        }
    }

    fn scan_codes(&mut self, visit: Visit, pack: &[usize], states: &mut [Progress]) {
        let Visit { index, group, tasks } = visit;
        let about = &index.groups[group];
        let mut probes = [Probe::default(); PACK];
        for (probe, &at) in probes.iter_mut().zip(pack) {
            let Task { query, bases, .. } = tasks[at];
            let base = bases[group] + query.rounding(about);
            *probe = query.coded.probe(&about.summary, base, states[at].shortlist.floor);
        }
        index.kernel.scan(index.codes.block(group), &probes[..pack.len()], &mut self.sheets);

        for (sheet, &at) in self.sheets.iter().zip(pack) {
            let (query, Progress { shortlist, codes, .. }) = (tasks[at].query, &mut states[at]);
            if sheet.has_hits {
                let mut hits = sheet.hits.and(tasks[at].eligible[group]);
                let width = query.width(about);
                if hits.count() > HANDFUL {
                    hits = thin(index, shortlist, hits, sheet, width);
                    let certain = index.kernel.reaching(&sheet.highs, shortlist.floor + width);
                    if hits.without(certain).count() > CROWD {
                        codes.record(false);
                        self.waiting.push(at);
                        continue;
                    }
                }
                shortlist.add(index, &query.values, group, hits, &sheet.highs, width);
            }
            codes.record(true);
        }
    }

    fn score(&mut self, visit: Visit, pack: &[usize], states: &mut [Progress]) {
        let Visit { index, group, tasks } = visit;
        let mut queries: [&[f32]; PACK] = [&[]; PACK];
        for (query, &at) in queries.iter_mut().zip(pack) {
            *query = &tasks[at].query.values;
        }
        let used = index.groups[group].used as usize;
        let mut scores = self.sheets.each_mut().map(|sheet| &mut sheet.highs[..used]);
        index.kernel.score_matrix(index.rows.block(group), &queries[..pack.len()], &mut scores);

        for ((sheet, query), &at) in self.sheets.iter().zip(queries).zip(pack) {
            let shortlist = &mut states[at].shortlist;
            let hits = index.kernel.reaching(&sheet.highs, shortlist.floor_for(index, group));
            let hits = thin(index, shortlist, hits.and(tasks[at].eligible[group]), sheet, 0.0);
            shortlist.add(index, query, group, hits, &sheet.highs, 0.0);
        }
    }
}

/// Where one group has well over k hits, its own best rule out the others.
fn thin(index: &Index, shortlist: &mut Shortlist, hits: Bits, sheet: &Sheet, width: f32) -> Bits {
    if hits.count() < (2 * shortlist.k()).clamp(HANDFUL, GROUP + 1) {
        return hits;
    }
    shortlist.raise(index, hits, &sheet.highs, width);
    hits.and(index.kernel.reaching(&sheet.highs, shortlist.floor))
}
