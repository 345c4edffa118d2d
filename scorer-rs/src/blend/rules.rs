//! Next-item rules: each item's latest pairs, and a tally of those of a user's recent items.

use foldhash::fast::RandomState;
use hashbrown::{HashMap, HashSet};

/// A pair is the other item's row above a code: its distance less one, and these two flags.
const CODE_BITS: u32 = 5;
const BEFORE: u32 = 8;
const APART: u32 = 16;
/// An item's oldest pairs are dropped this many at a time.
const SLACK: usize = 128;

/// `serve/state/next_items.py` says what each is.
pub struct Policy {
    pub nearness: Vec<f64>,
    pub apart: f64,
    pub visit: f64,
    pub recency: Vec<f64>,
    pub earlier: usize,
    pub prior: f64,
}

struct Action {
    row: u32,
    /// The place of the user's action before it. Place 0 ends every chain.
    previous: u32,
    time: f64,
}

pub struct Rules {
    policy: Policy,
    /// By code.
    weights: [f64; 1 << CODE_BITS],
    /// By row, oldest first.
    pairs: Vec<Vec<u32>>,
    actions: Vec<Action>,
    latest: HashMap<u64, u32, RandomState>,
    counted: HashSet<u64, RandomState>,
    /// The last tally: each row with its sums, and by row its place there plus one, or 0.
    pub tallied: Vec<(usize, [f64; 3])>,
    places: Vec<u32>,
}

impl Rules {
    pub fn new(policy: Policy) -> Self {
        assert!(policy.nearness.len() <= BEFORE as usize, "a distance has three bits");
        let weights = std::array::from_fn(|code| {
            let nearness = policy.nearness.get(code % BEFORE as usize).unwrap_or(&0.0);
            nearness * if code as u32 & APART > 0 { policy.apart } else { 1.0 }
        });
        Self {
            policy,
            weights,
            pairs: Vec::new(),
            actions: vec![Action { row: 0, previous: 0, time: 0.0 }],
            latest: HashMap::default(),
            counted: HashSet::default(),
            tallied: Vec::new(),
            places: Vec::new(),
        }
    }

    /// Whether the user, given as a 64-bit hash, is named with this row for the first time.
    pub fn is_first(&mut self, user: u64, row: usize) -> bool {
        self.counted.insert(user ^ (row as u64).wrapping_mul(0x9E37_79B9_7F4A_7C15))
    }

    /// Pairs an action with the user's last few. Give them oldest first.
    pub fn observe(&mut self, user: u64, row: usize, time: f64) {
        if row >= self.pairs.len() {
            self.pairs.resize_with(row + 1, Vec::new);
            self.places.resize(row + 1, 0);
        }
        let mut previous = self.latest.insert(user, self.actions.len() as u32).unwrap_or(0);
        self.actions.push(Action { row: row as u32, previous, time });
        for distance in 0..self.policy.nearness.len() as u32 {
            if previous == 0 {
                break;
            }
            let earlier = &self.actions[previous as usize];
            let code = distance | if time - earlier.time > self.policy.visit { APART } else { 0 };
            let first = earlier.row;
            previous = earlier.previous;
            self.keep(first as usize, (row as u32) << CODE_BITS | code);
            self.keep(row, first << CODE_BITS | code | BEFORE);
        }
    }

    /// Sums the pairs by their other item: those that follow `last`, those that follow any of
    /// `recent`, and those that precede any. Each of `recent` is a row and its share.
    pub fn tally(&mut self, last: usize, recent: impl Iterator<Item = (usize, f64)>) {
        let Self { policy, weights, pairs, tallied, places, .. } = self;
        tallied.drain(..).for_each(|(row, _)| places[row] = 0);
        let latest = |row: usize, count: usize| {
            pairs.get(row).map_or(&[][..], |all| &all[all.len().saturating_sub(count)..])
        };
        let weight = |pair: u32| weights[pair as usize % weights.len()];
        let mut add = |pair: u32, signal: usize, vote: f64| {
            let row = (pair >> CODE_BITS) as usize;
            if places[row] == 0 {
                tallied.push((row, [0.0; 3]));
                places[row] = tallied.len() as u32;
            }
            tallied[places[row] as usize - 1].1[signal] += vote;
        };

        let of_last = latest(last, policy.recency.len());
        let recency = &policy.recency[policy.recency.len() - of_last.len()..];
        let following = of_last.iter().zip(recency).filter(|(pair, _)| *pair & BEFORE == 0);
        let votes = following.map(|(&pair, recency)| (pair, weight(pair) * recency));
        let scale = 1.0 / (votes.clone().map(|(_, vote)| vote).sum::<f64>() + policy.prior);
        votes.for_each(|(pair, vote)| add(pair, 0, vote * scale));

        for (row, share) in recent {
            let pairs = latest(row, policy.earlier);
            let total: f64 = pairs.iter().map(|&pair| weight(pair)).sum();
            let scale = share / (total + policy.prior);
            for &pair in pairs {
                add(pair, 1 + usize::from(pair & BEFORE > 0), weight(pair) * scale);
            }
        }
    }

    /// A row's sums in the last tally.
    pub fn sums(&self, row: usize) -> [f64; 3] {
        match self.places.get(row) {
            None | Some(0) => [0.0; 3],
            Some(&place) => self.tallied[place as usize - 1].1,
        }
    }

    fn keep(&mut self, row: usize, pair: u32) {
        let pairs = &mut self.pairs[row];
        if pairs.len() >= self.policy.recency.len() + SLACK {
            pairs.drain(..SLACK);
        }
        pairs.push(pair);
    }
}
