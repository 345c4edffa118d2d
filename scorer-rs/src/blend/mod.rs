//! The arithmetic of a blended list: tallies, signals and the top k.
//!
//! Items are row numbers into arrays that Python owns. Python also decides what is recalled, and
//! gives every weight and constant. A row outside an array is a bug there, and panics.

pub mod fold_in;
pub mod rules;
pub mod signals;

/// Which rows a request may get.
#[derive(Clone, Copy)]
pub struct Allowed<'a> {
    pub eligible: &'a [bool],
    pub blocked: Option<&'a [bool]>,
}

impl Allowed<'_> {
    pub fn has(&self, row: usize) -> bool {
        self.eligible[row] && !self.blocked.is_some_and(|blocked| blocked[row])
    }
}

/// The places of the `count` greatest merits, best first.
pub fn top(merits: impl Iterator<Item = (f64, usize)>, count: usize) -> Vec<usize> {
    // Integers in the order of the floats compare faster.
    let key = |merit: f64| {
        let bits = merit.to_bits() as i64;
        !(bits ^ ((bits >> 63) as u64 >> 1) as i64)
    };
    let mut keyed = Vec::with_capacity(merits.size_hint().1.unwrap_or(0));
    keyed.extend(merits.map(|(merit, place)| (key(merit), place)));
    if keyed.len() > count {
        keyed.select_nth_unstable_by_key(count, |each| each.0);
        keyed.truncate(count);
    }
    keyed.sort_unstable_by_key(|each| each.0);
    keyed.into_iter().map(|(_, place)| place).collect()
}

/// The group whose parts add up to most, the first of equals. One with no part wins only if none has.
pub fn largest_group(parts: impl Iterator<Item = f64>, groups: &[usize]) -> usize {
    let mut sums = vec![0.0; groups.iter().max().map_or(1, |last| last + 1)];
    parts.zip(groups).for_each(|(part, &group)| sums[group] += part);
    let present = sums.iter().enumerate().filter(|(_, sum)| **sum != 0.0);
    present.rev().max_by(|a, b| a.1.total_cmp(b.1)).map_or(0, |(group, _)| group)
}
