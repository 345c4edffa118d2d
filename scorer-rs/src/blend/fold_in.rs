//! One user's ridge regression.

use crate::vector::dot;

/// argmin |Ax - b|² + penalty·|x|², through the smaller of AAᵀ and AᵀA. `design` is A, by rows.
pub fn ridge(design: &[f32], targets: &[f32], penalty: f64) -> Vec<f32> {
    let (count, rank) = (targets.len(), design.len() / targets.len());
    if count < rank {
        let mut solution = vec![0.0; rank];
        for (row, weight) in design.chunks(rank).zip(solve(design, targets, penalty)) {
            solution.iter_mut().zip(row).for_each(|(sum, value)| *sum += weight * value);
        }
        return solution;
    }
    let columns: Vec<f32> =
        (0..rank).flat_map(|at| design[at..].iter().step_by(rank).copied()).collect();
    let right: Vec<f32> = columns.chunks(count).map(|column| dot(column, targets)).collect();
    solve(&columns, &right, penalty)
}

/// x where (VVᵀ + penalty·I)x = right, by Cholesky's method. `vectors` is V, by rows.
fn solve(vectors: &[f32], right: &[f32], penalty: f64) -> Vec<f32> {
    let size = right.len();
    let vectors: Vec<_> = vectors.chunks(vectors.len() / size).collect();
    let inner = |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>();
    let (mut lower, mut x) = (vec![0.0; size * size], Vec::with_capacity(size));
    for i in 0..size {
        for j in 0..=i {
            let rest = f64::from(dot(vectors[i], vectors[j]))
                - inner(&lower[i * size..][..j], &lower[j * size..][..j]);
            // Only rounding can take the diagonal's rest below 0.
            lower[i * size + j] =
                if i == j { (rest.max(0.0) + penalty).sqrt() } else { rest / lower[j * size + j] };
        }
        x.push((f64::from(right[i]) - inner(&lower[i * size..][..i], &x)) / lower[i * size + i]);
    }
    for i in (0..size).rev() {
        x[i] /= lower[i * size + i];
        (0..i).for_each(|j| x[j] -= lower[i * size + j] * x[i]);
    }
    x.into_iter().map(|value| value as f32).collect()
}
