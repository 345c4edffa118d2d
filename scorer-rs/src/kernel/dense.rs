//! Float32 dot products. These are the scores that a search returns.

use super::Simd;

pub fn score_matrix<S: Simd>(s: S, matrix: &[f32], queries: &[&[f32]], scores: &mut [&mut [f32]]) {
    let mut done = 0;
    while done < queries.len() {
        let (queries, scores) = (&queries[done..], &mut scores[done..]);
        let dims = queries[0].len();
        let row = |at: usize| &matrix[at * dims..][..dims];
        done += match queries.len() {
            4.. if S::ROOMY => pass::<S, 4>(s, row, queries, scores),
            2.. => pass::<S, 2>(s, row, queries, scores),
            _ => pass::<S, 1>(s, row, queries, scores),
        };
    }
}

pub fn score_rows<S: Simd>(s: S, rows: &[&[f32]], query: &[f32], scores: &mut [f32]) {
    // These rows are scattered, so ask for them all before waiting for any.
    for line in rows.iter().flat_map(|row| row.chunks(16)) {
        s.prefetch(line.as_ptr().cast());
    }
    pass::<S, 1>(s, |at| rows[at], &[query], &mut [&mut scores[..rows.len()]]);
}

/// Scores as many rows as `scores[0]` holds for the first `Q` queries, and returns `Q`.
fn pass<'a, S: Simd, const Q: usize>(
    s: S,
    row: impl Fn(usize) -> &'a [f32],
    queries: &[&[f32]],
    scores: &mut [&mut [f32]],
) -> usize {
    let queries: [&[f32]; Q] = *queries.first_chunk().expect("Q queries");
    let scores: &mut [&mut [f32]; Q] = scores.first_chunk_mut().expect("scores for each query");
    let count = scores[0].len();
    s.enter(
        #[inline(always)]
        || {
            for first in (0..count).step_by(4) {
                let rows = [0, 1, 2, 3].map(|r| row((first + r).min(count - 1)));
                for (sums, scores) in dots(s, rows, queries).into_iter().zip(scores.iter_mut()) {
                    let totals = s.totals(sums);
                    match scores[first..].first_chunk_mut() {
                        Some(four) => *four = totals,
                        None => scores[first..].copy_from_slice(&totals[..count - first]),
                    }
                }
            }
        },
    );
    Q
}

#[inline(always)]
#[expect(clippy::needless_range_loop, reason = "indexed loops unroll into registers")]
fn dots<S: Simd, const Q: usize>(
    s: S,
    rows: [&[f32]; 4],
    queries: [&[f32]; Q],
) -> [[S::Floats; 4]; Q] {
    let dims = queries[0].len();
    assert!(rows.iter().chain(&queries).all(|vector| vector.len() == dims));
    let mut sums = [[s.splat(0.0); 4]; Q];
    let mut values = [s.splat(0.0); 4];
    let whole = dims / S::LANES;
    for step in 0..whole {
        let span = step * S::LANES..(step + 1) * S::LANES;
        // Safety: every vector has `dims` values, and the span ends at or before that.
        for r in 0..4 {
            values[r] = s.load(unsafe { rows[r].get_unchecked(span.clone()) });
        }
        for q in 0..Q {
            add(s, &mut sums[q], values, s.load(unsafe { queries[q].get_unchecked(span.clone()) }));
        }
    }
    if whole * S::LANES < dims {
        for r in 0..4 {
            values[r] = s.load_short(&rows[r][whole * S::LANES..]);
        }
        for q in 0..Q {
            add(s, &mut sums[q], values, s.load_short(&queries[q][whole * S::LANES..]));
        }
    }
    sums
}

#[inline(always)]
fn add<S: Simd>(s: S, sums: &mut [S::Floats; 4], rows: [S::Floats; 4], query: S::Floats) {
    for (sum, row) in sums.iter_mut().zip(rows) {
        *sum = s.fma(row, query, *sum);
    }
}
