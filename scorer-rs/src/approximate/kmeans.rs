//! k-means in time linear in the rows: a row can move only to a cluster near its own.

use crate::arrange::arrange;
use crate::index::Index;
use crate::kernel::{Kernel, PACK};
use crate::vector::{dot, mean};

const ROUNDS: usize = 8;
/// The clusters to which a row may move in one round.
const NEIGHBOURS: usize = 128;

/// Splits `slots`, whose rows have these `norms`, into clusters of about `size`.
pub fn cluster(index: &Index, slots: &[usize], norms: &[f64], size: usize) -> Vec<Vec<u32>> {
    let row = |at: usize| index.row(slots[at]);
    let order = arrange(index.kernel, row, norms, &vec![1.0; slots.len()], size);
    let slots_of = |part: &[u32]| part.iter().map(|&at| slots[at as usize] as u32).collect();
    let mut clusters: Vec<Vec<u32>> = order.chunks(size).map(slots_of).collect();
    for _ in 0..ROUNDS {
        clusters = reassign(index, &clusters);
    }
    clusters
}

/// Adds each of `slots` to the nearest cluster, and returns the centres from before that.
pub fn join_nearest(index: &Index, clusters: &mut [Vec<u32>], slots: &[usize]) -> Vec<f32> {
    let centres = Centres::of(index, clusters);
    let rows: Vec<_> = slots.iter().map(|&slot| index.row(slot)).collect();
    centres.compare(index.kernel, &rows, &mut Vec::new(), |at, closeness| {
        clusters[index.kernel.position_of_max(closeness)].push(slots[at] as u32);
    });
    centres.values
}

/// One round of Lloyd's algorithm. Clusters that lose all their rows are dropped.
fn reassign(index: &Index, clusters: &[Vec<u32>]) -> Vec<Vec<u32>> {
    let all = Centres::of(index, clusters);
    let centres: Vec<&[f32]> = all.values.chunks(index.dims).collect();
    let mut moved = vec![Vec::new(); clusters.len()];
    let (mut near, mut numbers, mut scratch) = (Centres::default(), Vec::new(), Vec::new());
    all.compare(index.kernel, &centres, &mut Vec::new(), |own, closeness| {
        let wanted = NEIGHBOURS.min(closeness.len());
        let least = index.kernel.rough_kth(closeness, wanted);
        index.kernel.between(closeness, least, f32::INFINITY, &mut numbers);
        numbers.truncate(2 * wanted);
        // First, so that it wins ties.
        numbers.insert(0, own as u32);
        near.clear();
        numbers.iter().for_each(|&number| near.push(centres[number as usize]));
        let rows: Vec<_> = clusters[own].iter().map(|&slot| index.row(slot as usize)).collect();
        near.compare(index.kernel, &rows, &mut scratch, |at, closeness| {
            moved[numbers[index.kernel.position_of_max(closeness)] as usize]
                .push(clusters[own][at]);
        });
    });
    moved.retain(|slots| !slots.is_empty());
    moved
}

#[derive(Default)]
struct Centres {
    values: Vec<f32>,
    half_squares: Vec<f32>,
}

impl Centres {
    fn of(index: &Index, clusters: &[Vec<u32>]) -> Self {
        let mut centres = Self::default();
        for slots in clusters {
            centres.push(&mean(slots.iter().map(|&slot| index.row(slot as usize)), index.dims));
        }
        centres
    }

    fn push(&mut self, centre: &[f32]) {
        self.values.extend(centre);
        self.half_squares.push(dot(centre, centre) / 2.0);
    }

    fn clear(&mut self) {
        self.values.clear();
        self.half_squares.clear();
    }

    /// Calls `visit` with each point's number and a value for each centre, highest for the nearest.
    fn compare(
        &self,
        kernel: &dyn Kernel,
        points: &[&[f32]],
        scratch: &mut Vec<f32>,
        mut visit: impl FnMut(usize, &[f32]),
    ) {
        let count = self.half_squares.len();
        scratch.resize(PACK * count, 0.0);
        for (pack, points) in points.chunks(PACK).enumerate() {
            let mut parts = scratch.chunks_mut(count);
            let mut scores: [_; PACK] = std::array::from_fn(|_| parts.next().unwrap_or_default());
            kernel.score_matrix(&self.values, points, &mut scores);
            for (at, scores) in scores.into_iter().take(points.len()).enumerate() {
                scores.iter_mut().zip(&self.half_squares).for_each(|(score, half)| *score -= half);
                visit(pack * PACK + at, scores);
            }
        }
    }
}
