//! Float32 dot products. These are the scores that a search returns.

use super::{AHEAD, GROUP, Simd};

pub fn score_matrix<S: Simd>(s: S, matrix: &[f32], queries: &[&[f32]], scores: &mut [&mut [f32]]) {
    // Anything but a group of rows is small, or scored often enough to stay in the cache.
    let from_memory = scores[0].len() == GROUP;
    let mut done = 0;
    while done < queries.len() {
        let (queries, scores) = (&queries[done..], &mut scores[done..]);
        let dims = queries[0].len();
        let row = |at: usize| &matrix[at * dims..][..dims];
        done += match queries.len() {
            4.. if S::ROOMY => pass::<S, 4>(s, row, from_memory, queries, scores),
            2.. => pass::<S, 2>(s, row, from_memory, queries, scores),
            _ => pass::<S, 1>(s, row, from_memory, queries, scores),
        };
    }
}

pub fn score_rows<S: Simd>(s: S, rows: &[&[f32]], query: &[f32], scores: &mut [f32]) {
    // These rows are scattered, so ask for them all before waiting for any.
    for line in rows.iter().flat_map(|row| row.chunks(16)) {
        s.prefetch(line.as_ptr().cast());
    }
    pass::<S, 1>(s, |at| rows[at], false, &[query], &mut [&mut scores[..rows.len()]]);
}

/// Scores as many rows as `scores[0]` holds for the first `Q` queries, and returns `Q`.
fn pass<'a, S: Simd, const Q: usize>(
    s: S,
    row: impl Fn(usize) -> &'a [f32],
    from_memory: bool,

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
                let mut sums = [[s.splat(0.0); 4]; Q];
                if Q == 1 && from_memory {
                    // One query waits on memory, which is quickest when read strictly in order.
                    for (sum, row) in sums[0].iter_mut().zip(rows) {
                        row.chunks(16).for_each(|line| {
                            s.prefetch(line.as_ptr().cast::<u8>().wrapping_add(AHEAD))
                        });
                        *sum = dots(s, [row], queries)[0][0];
                    }
                } else {
                    sums = dots(s, rows, queries);
                }
                for (sums, scores) in sums.into_iter().zip(scores.iter_mut()) {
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
fn dots<S: Simd, const R: usize, const Q: usize>(
    s: S,
    rows: [&[f32]; R],
    queries: [&[f32]; Q],
) -> [[S::Floats; R]; Q] {
    let dims = queries[0].len();
    assert!(rows.iter().chain(&queries).all(|vector| vector.len() == dims));
    let mut sums = [[s.splat(0.0); R]; Q];
    let mut values = [s.splat(0.0); R];
    let whole = dims / S::LANES;
    for step in 0..whole {
        let span = step * S::LANES..(step + 1) * S::LANES;
        // Safety: every vector has `dims` values, and the span ends at or before that.
        for r in 0..R {
            values[r] = s.load(unsafe { rows[r].get_unchecked(span.clone()) });
        }
        for q in 0..Q {
            add(s, &mut sums[q], values, s.load(unsafe { queries[q].get_unchecked(span.clone()) }));
        }
    }
    if whole * S::LANES < dims {
        for r in 0..R {
            values[r] = s.load_short(&rows[r][whole * S::LANES..]);
        }
        for q in 0..Q {
            add(s, &mut sums[q], values, s.load_short(&queries[q][whole * S::LANES..]));
        }
    }
    sums
}

#[inline(always)]
fn add<S: Simd, const R: usize>(
    s: S,
    sums: &mut [S::Floats; R],
    rows: [S::Floats; R],
    query: S::Floats,
) {
    for (sum, row) in sums.iter_mut().zip(rows) {
        *sum = s.fma(row, query, *sum);
    }
}
