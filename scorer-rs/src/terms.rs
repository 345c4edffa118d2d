//! Sparse TF-IDF vectors, with cosines and an inverted index.
//!
//! A row holds term frequencies only. Inverse document frequencies are applied when it is scored,
//! so a score depends on which rows are present and not on the order in which they arrived.

mod stored;

use std::cmp::Ordering;

/// A term is a `u32`: a hash, with its frequency in this many low bits.
const FREQUENCY_BITS: u32 = 4;
const MAX_FREQUENCY: u32 = (1 << FREQUENCY_BITS) - 1;
/// Beyond this IDF (one row in 55), further rarity counts `RARE_SLOPE` as much. Otherwise a name
/// that two items share would outweigh all that says what they are.
const RARE: f32 = 4.0;
const RARE_SLOPE: f32 = 0.3;
/// A search reads at least this many candidates from each term that it uses, and passes over at
/// most `SKIPPED` times as many rows that it may not give.
const MIN_SHARE: usize = 8;
const SKIPPED: usize = 50;

/// A row's time of publication, and a number that breaks ties alike in every process.
pub type Recency = (f64, f64);

#[derive(Clone, Default)]
struct Row {
    /// In order of hash, each with its number in place of the hash.
    terms: Box<[u32]>,
    /// One over the vector's length, as it was in `generation`.
    scale: f32,
    generation: u32,
}

/// The last query. A request asks several things of one query, so it is kept.
#[derive(Default)]
struct Query {
    rows: Vec<(usize, f32)>,
    terms: Vec<usize>,
    /// By term number: the query's value times the term's IDF.
    weights: Vec<f32>,
}

#[derive(Default)]
pub struct TermIndex {
    /// Terms are numbered in their order of arrival. The next three are indexed by number.
    numbers: hashbrown::HashMap<u32, u32, foldhash::fast::RandomState>,
    hashes: Vec<u32>,
    /// The rows that have each term, oldest first, and the logarithm of how many they are.
    postings: Vec<Vec<u32>>,
    log_rows: Vec<f32>,
    rows: Vec<Row>,
    recency: Vec<Recency>,
    /// How many rows have any term, and the logarithm of one more, so that a term which every
    /// row has still counts a little.
    described: usize,
    log_all: f32,
    /// Rises whenever IDFs change.
    generation: u32,
    query: Query,
}

impl TermIndex {
    pub fn len(&self) -> usize {
        self.described
    }

    pub fn is_empty(&self) -> bool {
        self.described == 0
    }

    /// Replaces rows, none of which may come twice. A repeated term's frequencies add up.
    pub fn upsert<'a>(&mut self, rows: impl IntoIterator<Item = (u32, &'a [u32], Recency)>) {
        // (term number, row) for the postings that go and come.
        let (mut gone, mut new) = (Vec::new(), Vec::new());
        for (row, terms, recency) in rows {
            let (terms, at) = (self.numbered(terms), row as usize);
            if at >= self.rows.len() && !terms.is_empty() {
                self.rows.resize(at + 1, Row::default());
                self.recency.resize(at + 1, (0.0, 0.0));
            }
            if at >= self.rows.len()
                || (self.rows[at].terms == terms && self.recency[at] == recency)
            {
                continue;
            }
            gone.extend(self.rows[at].terms.iter().map(|&term| (number(term), row)));
            new.extend(terms.iter().map(|&term| (number(term), row)));
            self.described += usize::from(!terms.is_empty());
            self.described -= usize::from(!self.rows[at].terms.is_empty());
            (self.rows[at].terms, self.recency[at]) = (terms, recency);
        }
        if !(gone.is_empty() && new.is_empty()) {
            self.renew_idfs();
        }
        gone.sort_unstable();
        for group in gone.chunk_by(|a, b| a.0 == b.0) {
            let term = group[0].0;
            self.postings[term].retain(|&row| group.binary_search(&(term, row)).is_err());
            self.log_rows[term] = (self.postings[term].len() as f32).ln();
        }
        new.sort_unstable();
        for group in new.chunk_by_mut(|a, b| a.0 == b.0) {
            self.post(group);
        }
    }

    /// For each of `rows`, the weighted sum of its cosines with the query's rows.
    pub fn cosines(&mut self, query: &[(usize, f32)], rows: &[usize]) -> Vec<f32> {
        self.ask(query);
        self.scores(rows)
    }

    /// The `k` best of about `budget` candidates: the newest allowed rows that have the query's
    /// terms, but for its own rows. The result is exact if the budget covers every row that shares a term.
    pub fn search(
        &mut self,
        query: &[(usize, f32)],
        allowed: Option<&[bool]>,
        k: usize,
        budget: usize,
    ) -> Vec<usize> {
        self.ask(query);
        let rows = self.candidates(allowed, budget);
        let mut scored: Vec<_> = self.scores(&rows).into_iter().zip(rows).collect();
        if scored.len() > k {
            scored.select_nth_unstable_by(k, |a, b| {
                b.0.total_cmp(&a.0).then_with(|| order(self.recency[b.1], self.recency[a.1]))
            });
        }
        scored.iter().take(k).map(|&(_, row)| row).collect()
    }

    fn candidates(&self, allowed: Option<&[bool]>, budget: usize) -> Vec<usize> {
        // A term that one row has can only lead back to the query.
        let mut terms: Vec<_> =
            (self.query.terms.iter().filter(|&&term| self.log_rows[term] > 0.0))
                .map(|&term| (self.query.weights[term], term))
                .collect();
        let most = budget.div_ceil(MIN_SHARE);
        if terms.len() > most {
            terms.select_nth_unstable_by(most, |a, b| {
                b.0.total_cmp(&a.0).then_with(|| self.hashes[a.1].cmp(&self.hashes[b.1]))
            });
            terms.truncate(most);
        }
        // Short postings go first, and leave the rest of their share to the longer ones.
        terms.sort_unstable_by_key(|&(_, term)| (self.postings[term].len(), self.hashes[term]));
        let is_allowed = |row: &usize| allowed.is_none_or(|mask| mask.get(*row) == Some(&true));
        let is_other = |row: &usize| self.query.rows.iter().all(|(own, _)| own != row);
        let mut found = Vec::new();
        for (done, &(_, term)) in terms.iter().enumerate() {
            let share = (budget - found.len()) / (terms.len() - done);
            let newest = self.postings[term].iter().rev().take(share.saturating_mul(SKIPPED));
            let rows = newest.map(|&row| row as usize);
            found.extend(rows.filter(is_allowed).filter(is_other).take(share));
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    fn renew_idfs(&mut self) {
        self.ask(&[]);
        self.generation = self.generation.wrapping_add(1);
        self.log_all = (self.described as f32 + 1.0).ln() + 1e-3;
    }

    /// Makes these rows, each with its share, the query.
    fn ask(&mut self, rows: &[(usize, f32)]) {
        if self.query.rows == rows {
            return;
        }
        self.query.rows = rows.to_vec();
        for term in self.query.terms.drain(..) {
            self.query.weights[term] = 0.0;
        }
        for &(row, share) in rows {
            if row >= self.rows.len() || share <= 0.0 {
                continue;
            }
            let scale = share * self.scale(row);
            for &term in &self.rows[row].terms {
                let value = scale * frequency(term) * self.idf(term).powi(2);
                let weight = &mut self.query.weights[number(term)];
                if *weight == 0.0 {
                    self.query.terms.push(number(term));
                }
                *weight += value;
            }
        }
    }

    fn scores(&mut self, rows: &[usize]) -> Vec<f32> {
        // Touching every cache line first lets the processor wait for many of them at once.
        let known = rows.iter().filter_map(|&row| self.rows.get(row));
        let lines = |row: &Row| {
            let at = |third: usize| row.terms.len().saturating_sub(1) * third / 3;
            (0..4).fold(0, |all, n| all ^ row.terms.get(at(n)).unwrap_or(&0))
        };
        std::hint::black_box(known.fold(0, |all, row| all ^ lines(row)));
        let dot = |row: &Row| {
            let weights = &self.query.weights[..];
            row.terms.iter().map(|&term| frequency(term) * weights[number(term)]).sum()
        };
        let mut scores: Vec<f32> =
            rows.iter().map(|&row| self.rows.get(row).map_or(0.0, dot)).collect();
        for (score, &row) in scores.iter_mut().zip(rows) {
            *score = if *score > 0.0 { *score * self.scale(row) } else { 0.0 };
        }
        scores
    }

    fn scale(&mut self, row: usize) -> f32 {
        if self.rows[row].generation != self.generation {
            let values = self.rows[row].terms.iter().map(|&term| frequency(term) * self.idf(term));
            self.rows[row].scale = values.map(|value| value * value).sum::<f32>().sqrt().recip();
            self.rows[row].generation = self.generation;
        }
        self.rows[row].scale
    }

    fn idf(&self, term: u32) -> f32 {
        let idf = self.log_all - self.log_rows[number(term)];
        idf.min(RARE + RARE_SLOPE * (idf - RARE))
    }

    fn numbered(&mut self, terms: &[u32]) -> Box<[u32]> {
        let mut sorted: Vec<_> = terms.iter().filter(|&term| term & MAX_FREQUENCY > 0).collect();
        sorted.sort_unstable();
        let same = sorted.chunk_by(|a, b| *a >> FREQUENCY_BITS == *b >> FREQUENCY_BITS);
        same.map(|copies| {
            let hash = copies[0] >> FREQUENCY_BITS;
            let number = *self.numbers.entry(hash).or_insert_with(|| {
                self.hashes.push(hash);
                self.log_rows.push(0.0);
                self.query.weights.push(0.0);
                self.postings.push(Vec::new());
                self.hashes.len() as u32 - 1
            });
            let frequency: u32 = copies.iter().map(|&term| term & MAX_FREQUENCY).sum();
            number << FREQUENCY_BITS | frequency.min(MAX_FREQUENCY)
        })
        .collect()
    }

    /// Merges new rows into one term's postings, from the newest down.
    fn post(&mut self, new: &mut [(usize, u32)]) {
        let recency = |row: u32| self.recency[row as usize];
        new.sort_unstable_by(|a, b| order(recency(a.1), recency(b.1)));
        let postings = &mut self.postings[new[0].0];
        let mut end = postings.len();
        if postings.capacity() < end + new.len() {
            postings.reserve_exact(new.len() + end / 4);
        }
        postings.resize(end + new.len(), 0);
        for (before, &(_, row)) in new.iter().enumerate().rev() {
            let is_older = |&other: &u32| order(recency(other), recency(row)).is_le();
            let at = match postings[..end].last() {
                Some(last) if is_older(last) => end,
                _ => postings[..end].partition_point(is_older),
            };
            postings.copy_within(at..end, at + before + 1);
            postings[at + before] = row;
            end = at;
        }
        self.log_rows[new[0].0] = (postings.len() as f32).ln();
    }
}

fn number(term: u32) -> usize {
    (term >> FREQUENCY_BITS) as usize
}

fn frequency(term: u32) -> f32 {
    (term & MAX_FREQUENCY) as f32
}

fn order(a: Recency, b: Recency) -> Ordering {
    a.0.total_cmp(&b.0).then(a.1.total_cmp(&b.1))
}
