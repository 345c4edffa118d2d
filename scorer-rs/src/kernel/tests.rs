//! Every kernel that this CPU runs, against plain loops.

use super::*;
use fastrand::Rng;

fn floats(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| 2.0 * rng.f32() - 1.0).collect()
}

#[test]
fn the_best_kernel_of_this_cpu_is_among_those_tested() {
    // Emulators are told which kernel to expect, so that a test run cannot skip it in silence.
    let names: Vec<_> = available().map(|kernel| kernel.name()).collect();
    assert_eq!(names.last(), Some(&"portable"));
    if let Ok(expected) = std::env::var("RECSYS_TEST_KERNEL") {
        assert_eq!(names[0], expected);
    }
}

#[test]
fn a_scan_gives_each_rows_integer_product() {
    let mut rng = Rng::with_seed(1);
    for (kernel, quads) in available().flat_map(|kernel| [1, 3, 16, 17, 40].map(|n| (kernel, n))) {
        // Small enough for a narrow kernel's sums, though not for the offset that they carry.
        let codes: Vec<Quad> = (0..quads_in_group(4 * quads))
            .map(|_| std::array::from_fn(|_| std::array::from_fn(|_| rng.u8(1..))))
            .collect();
        for count in 1..=PACK {
            let words: Vec<Vec<[i8; 4]>> = (0..count)
                .map(|_| (0..quads).map(|_| std::array::from_fn(|_| rng.i8(-8..=8))).collect())
                .collect();
            let mut starts = vec![Vec::new(); count];
            words.iter().zip(&mut starts).for_each(|(words, starts)| kernel.starts(words, starts));
            let probes: Vec<Probe> = (words.iter().zip(&starts))
                .map(|(words, starts)| Probe {
                    words,
                    starts,
                    unit: 0.5,
                    offset: 3.0,
                    floor: 100.0,
                    from_memory: true,
                })
                .collect();
            let mut sheets = [Sheet::default(); PACK];
            kernel.scan(&codes, &probes, &mut sheets);

            for (words, sheet) in words.iter().zip(&sheets) {
                let mut hits = Bits::NONE;
                for row in 0..GROUP {
                    let stored =
                        codes[row / TILE * quads..].iter().flat_map(|quad| quad[row % TILE]);
                    let pairs = stored.zip(words.as_flattened());
                    let product: i32 =
                        pairs.map(|(c, &p)| (i32::from(c) - 128) * i32::from(p)).sum();
                    assert_eq!(sheet.highs[row], 0.5 * product as f32 + 3.0, "{}", kernel.name());
                    if sheet.highs[row] >= 100.0 {
                        hits.insert(row);
                    }
                }
                assert_eq!((sheet.hits, kernel.reaching(&sheet.highs, 100.0)), (hits, hits));
            }
        }
    }
}

#[test]
fn a_score_is_accurate_and_has_the_same_bits_by_every_route() {
    let mut rng = Rng::with_seed(2);
    for (kernel, dims) in available().flat_map(|kernel| (1..70).map(move |dims| (kernel, dims))) {
        let (rows, count) = (rng.usize(1..12), rng.usize(1..=PACK));
        let (matrix, queries) = (floats(&mut rng, rows * dims), floats(&mut rng, count * dims));
        let queries: Vec<&[f32]> = queries.chunks(dims).collect();
        let mut scores = vec![0.0; count * rows];
        kernel.score_matrix(&matrix, &queries, &mut scores.chunks_mut(rows).collect::<Vec<_>>());
        for (query, scores) in queries.iter().zip(scores.chunks(rows)) {
            for (row, &score) in matrix.chunks(dims).zip(scores) {
                let mut alone = [0.0];
                kernel.score_rows(&[row], query, &mut alone);
                assert_eq!(alone[0].to_bits(), score.to_bits(), "{}", kernel.name());
                let exact: f64 =
                    row.iter().zip(*query).map(|(&x, &q)| f64::from(x) * f64::from(q)).sum();
                assert!((f64::from(score) - exact).abs() < 1e-5, "{}", kernel.name());
            }
        }
    }
}

#[test]
fn at_least_k_and_few_more_reach_the_near_kth() {
    let mut rng = Rng::with_seed(3);
    for (kernel, count) in available().flat_map(|kernel| (1..200).map(move |n| (kernel, n))) {
        let (values, k) = (floats(&mut rng, count), rng.usize(1..=count));
        let floor = kernel.near_kth(&values, k);
        let reaching = values.iter().filter(|&&value| value >= floor).count();
        assert!((k..=k + k / 8 + 1).contains(&reaching), "{}: {reaching} for {k}", kernel.name());
    }
}
