//! Orders rows so that each group holds similar ones, which lets a search skip whole groups.
//!
//! The order affects only speed.

use crate::kernel::Kernel;
use crate::vector::scale;

/// Rows whose norms differ by more than this factor are split by norm before direction.
const NORM_SPREAD: f64 = 1.5;
const SAMPLE: usize = 64;

struct Rows<'a, F> {
    kernel: &'a dyn Kernel,
    row: F,
    norms: &'a [f64],
    /// What each row is multiplied by when it is stored.
    factors: &'a [f64],
    /// Rows in a group.
    size: usize,
}

/// A row's number, with its place along the current split.
type Keyed = (f32, u32);

/// The numbers of the rows that have these `norms`, with similar ones in each run of `size`.
pub fn arrange<'a>(
    kernel: &'a dyn Kernel,
    row: impl Fn(usize) -> &'a [f32],
    norms: &'a [f64],
    factors: &'a [f64],
    size: usize,
) -> Vec<u32> {
    let mut order: Vec<Keyed> = (0..norms.len() as u32).map(|row| (0.0, row)).collect();
    Rows { kernel, row, norms, factors, size }.bisect(&mut order);
    order.into_iter().map(|(_, row)| row).collect()
}

impl<'a, F: Fn(usize) -> &'a [f32]> Rows<'a, F> {
    fn bisect(&self, part: &mut [Keyed]) {
        if part.len() <= self.size {
            return;
        }
        let sample: Vec<usize> =
            (0..SAMPLE).map(|i| part[i * part.len() / SAMPLE].1 as usize).collect();
        let groups = part.len().div_ceil(self.size);
        let first_groups = if self.norms_vary(&sample) {
            for (key, row) in part.iter_mut() {
                *key = self.stored_norm(*row as usize) as f32;
            }
            groups / 2
        } else {
            let (direction, boundary) = self.two_means(&sample);
            self.project(part, &direction);
            let above = part.iter().filter(|(key, _)| *key > boundary).count();
            // A lopsided split would make the recursion deep.
            ((above + self.size / 2) / self.size)
                .clamp(groups.div_ceil(5), groups - groups.div_ceil(5))
        };
        let middle = first_groups * self.size;
        part.select_nth_unstable_by(middle, |a, b| b.0.total_cmp(&a.0));
        let (first, second) = part.split_at_mut(middle);
        self.bisect(first);
        self.bisect(second);
    }

    fn stored_norm(&self, row: usize) -> f64 {
        self.norms[row] * self.factors[row]
    }

    fn norms_vary(&self, sample: &[usize]) -> bool {
        let mut norms: Vec<f64> = sample.iter().map(|&row| self.stored_norm(row)).collect();
        norms.sort_unstable_by(f64::total_cmp);
        norms[SAMPLE - 2] > NORM_SPREAD * norms[SAMPLE / 4]
    }

    /// The line between the centres of two clusters of the sample, and their boundary on it.
    fn two_means(&self, sample: &[usize]) -> (Vec<f32>, f32) {
        let dims = (self.row)(0).len();
        let mut points = vec![0.0; SAMPLE * dims];
        for (point, &row) in points.chunks_exact_mut(dims).zip(sample) {
            point.copy_from_slice((self.row)(row));
            scale(point, self.factors[row]);
        }
        let mut sides: [bool; SAMPLE] = std::array::from_fn(|i| i == 0);
        let (mut direction, mut boundary) = (vec![0.0; dims], 0.0);
        for _ in 0..4 {
            let above = sides.iter().filter(|&&side| side).count();
            if above == 0 || above == SAMPLE {
                break;
            }
            let shares = [1.0 / (SAMPLE - above) as f32, 1.0 / above as f32];
            direction.fill(0.0);
            for (point, side) in points.chunks_exact(dims).zip(sides) {
                let weight = if side { shares[1] } else { -shares[0] };
                direction.iter_mut().zip(point).for_each(|(sum, value)| *sum += weight * value);
            }
            let mut keys = [0.0; SAMPLE];
            self.kernel.score_matrix(&points, &[&direction], &mut [&mut keys]);
            boundary =
                keys.iter().zip(sides).map(|(key, side)| 0.5 * key * shares[side as usize]).sum();
            sides = keys.map(|key| key > boundary);
        }
        (direction, boundary)
    }

    fn project(&self, part: &mut [Keyed], direction: &[f32]) {
        let (mut rows, mut keys) = (Vec::new(), [0.0; 64]);
        for batch in part.chunks_mut(keys.len()) {
            rows.clear();
            rows.extend(batch.iter().map(|&(_, row)| (self.row)(row as usize)));
            self.kernel.score_rows(&rows, direction, &mut keys);
            for ((key, row), dot) in batch.iter_mut().zip(keys) {
                *key = (f64::from(dot) * self.factors[*row as usize]) as f32;
            }
        }
    }
}
