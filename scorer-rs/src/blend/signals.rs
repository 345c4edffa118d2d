//! Signals of popularity, tags and vectors, for the few rows that were recalled.

use crate::vector::dot;
use std::f64::consts::LN_2;

/// A table with one line for each row.
#[derive(Clone, Copy)]
pub struct Table<'a, T> {
    pub values: &'a [T],
    pub width: usize,
}

impl<'a, T: Copy> Table<'a, T> {
    pub fn line(&self, row: usize) -> &'a [T] {
        &self.values[row * self.width..][..self.width]
    }

    /// Reads a value of each cache line, so that the processor waits for many of them at once.
    fn touch(&self, rows: impl Iterator<Item = usize>) {
        for row in rows {
            for value in self.line(row).iter().step_by(64 / size_of::<T>()) {
                std::hint::black_box(*value);
            }
        }
    }
}

/// `Popularity.signals`. A line of `levels` less `now` is the log2 of a count for each half-life.
pub fn popularity(
    levels: Table<f64>,
    now: &[f64],
    recent: usize,
    prior: f64,
    rows: &[usize],
) -> Vec<f64> {
    let (mut signals, last) = (Vec::with_capacity(rows.len() * (now.len() + 1)), now.len() - 1);
    levels.touch(rows.iter().copied());
    for &row in rows {
        let line = levels.line(row);
        // With one user left out, log(1 + count) is the log of the count.
        let log = |column: usize| (line[column] - now[column]).max(0.0);
        signals.extend((0..last).map(|column| log(column) * LN_2));
        let total = ((line[last] - now[last]) as f32).exp2();
        let rising = ((log(recent) as f32).exp2() - 1.0) / (total + prior as f32);
        signals.extend([f64::from((1.0 + total).ln()), rising.into()]);
    }
    signals
}

/// Adds up each tag's votes, times its rarity. Gives a vector of length 1, strongest tag first.
pub fn interests(mut votes: Vec<(usize, f64)>, rarity: &[f64]) -> Vec<(usize, f64)> {
    votes.sort_by_key(|&(tag, _)| tag);
    let sum = |same: &[(usize, f64)]| {
        (same[0].0, same.iter().map(|vote| vote.1).sum::<f64>() * rarity[same[0].0])
    };
    let mut sums: Vec<_> =
        votes.chunk_by(|a, b| a.0 == b.0).map(sum).filter(|each| each.1 > 0.0).collect();
    sums.sort_by(|a, b| b.1.total_cmp(&a.1));
    let length = sums.iter().map(|each| each.1 * each.1).sum::<f64>().sqrt();
    sums.iter_mut().for_each(|each| each.1 /= length);
    sums
}

/// For each row, the sum of the interests in its tags, times its norm.
pub fn tag_matches(
    tags: Table<i32>,
    norms: &[f64],
    interests: &[(usize, f64)],
    rows: &[usize],
) -> Vec<f64> {
    let mut by_tag = vec![0.0; interests.iter().map(|each| each.0 + 1).max().unwrap_or(0)];
    interests.iter().for_each(|&(tag, strength)| by_tag[tag] = strength);
    let strength = |&tag: &i32| by_tag.get(tag as usize).unwrap_or(&0.0);
    rows.iter().map(|&row| tags.line(row).iter().map(strength).sum::<f64>() * norms[row]).collect()
}

/// Each place's dot product with `vector`, times its scale, as a share of the greatest. It is 0 for
/// a negative product or place.
pub fn shares_of_best(
    matrix: Table<f32>,
    scales: Option<&[f32]>,
    vector: &[f32],
    places: &[isize],
) -> Vec<f64> {
    matrix.touch(places.iter().filter_map(|&place| place.try_into().ok()));
    let score = |at: usize| dot(matrix.line(at), vector) * scales.map_or(1.0, |scales| scales[at]);
    let mut scores: Vec<f64> =
        places.iter().map(|&place| place.try_into().map_or(0.0, score).max(0.0).into()).collect();
    let best = scores.iter().fold(f64::MIN_POSITIVE, |best, &score| best.max(score));
    scores.iter_mut().for_each(|score| *score /= best);
    scores
}
