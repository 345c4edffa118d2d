//! A `TermIndex` as flat arrays, from which it is made again without sorting anything.

use super::{Row, TermIndex};

/// The terms' hashes; each row's number of terms, and those; each term's number of rows, and those.
pub type Arrays<T> = [T; 5];

impl TermIndex {
    /// With them come each row's time and tie-breaker, end to end.
    pub fn to_arrays(&self) -> (Arrays<Vec<u32>>, Vec<f64>) {
        let arrays = [
            self.hashes.clone(),
            self.rows.iter().map(|row| row.terms.len() as u32).collect(),
            self.rows.iter().flat_map(|row| row.terms.iter().copied()).collect(),
            self.postings.iter().map(|rows| rows.len() as u32).collect(),
            self.postings.concat(),
        ];
        (arrays, self.recency.iter().flat_map(|&(time, tie)| [time, tie]).collect())
    }

    pub fn from_arrays(arrays: Arrays<&[u32]>, recency: &[f64]) -> Self {
        let [hashes, row_sizes, terms, posting_sizes, postings] = arrays;
        let described = row_sizes.iter().filter(|&&size| size > 0).count();
        let mut index = Self {
            numbers: hashes.iter().copied().zip(0..hashes.len() as u32).collect(),
            hashes: hashes.to_vec(),
            postings: pieces(postings, posting_sizes).map(Vec::from).collect(),
            log_rows: posting_sizes.iter().map(|&size| (size as f32).ln()).collect(),
            rows: pieces(terms, row_sizes)
                .map(|terms| Row { terms: terms.into(), ..Row::default() })
                .collect(),
            recency: recency.as_chunks().0.iter().map(|&[time, tie]| (time, tie)).collect(),
            described,
            ..Self::default()
        };
        index.query.weights = vec![0.0; hashes.len()];
        index.renew_idfs();
        index
    }
}

fn pieces<'a>(mut all: &'a [u32], sizes: &'a [u32]) -> impl Iterator<Item = &'a [u32]> {
    sizes.iter().map(move |&size| all.split_off(..size as usize).expect("the sizes add up"))
}
