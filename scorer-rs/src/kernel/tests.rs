//! Every kernel that this CPU runs, against plain loops.

use super::*;
use fastrand::Rng;
use std::array::from_fn;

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
        let codes: Vec<Quad> =
            (0..quads_in_group(4 * quads)).map(|_| from_fn(|_| from_fn(|_| rng.u8(1..)))).collect();
        for count in 1..=PACK {
            let words: Vec<Vec<[i8; 4]>> = (0..count)
                .map(|_| (0..quads).map(|_| from_fn(|_| rng.i8(-8..=8))).collect())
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

#[test]
fn an_estimate_is_each_vectors_integer_product_scaled() {
    let mut rng = Rng::with_seed(4);
    let cases = [16, 48, 128, 144, 400].into_iter().flat_map(|dims| [(dims, 2), (dims, 4)]);
    for (kernel, (dims, bits)) in available().flat_map(|k| cases.clone().map(move |c| (k, c))) {
        // The largest codes would overflow a narrow kernel's sums if anything did.
        for (least_byte, query) in [(0, -127..=127), (255, 127..=127), (255, -127..=-127)] {
            let lines = lines_in_block(dims, bits);
            let mut blocks: Vec<Line> =
                (0..3 * lines).map(|_| from_fn(|_| from_fn(|_| rng.u8(least_byte..)))).collect();
            for block in blocks.chunks_mut(lines) {
                block[lines - 1] = from_fn(|_| f32::from(rng.u8(..4)).to_ne_bytes());
            }
            let words: Vec<[i8; 4]> =
                (0..dims / 4).map(|_| from_fn(|_| rng.i8(query.clone()))).collect();
            let by =
                Estimator { words: &words, bits, unit: 0.5, bias: 3.0, margin: 2.0, base: 7.0 };
            let mut values = [0.0; 3 * BLOCK];
            let squares = kernel.estimate(&blocks, &[], &by, &mut values);

            let mut expected_squares = 0.0;
            for (at, &value) in values.iter().enumerate() {
                let (block, row) = (&blocks[at / BLOCK * lines..][..lines], at % BLOCK);
                let code = |dim: usize| {
                    let (line, field) = (dim / (32 / bits), dim % (32 / bits) / 4);
                    i32::from(block[line][row][dim % 4] >> (field * bits)) % (1 << bits)
                };
                let product: i32 =
                    (0..dims).map(|dim| code(dim) * i32::from(words[dim / 4][dim % 4])).sum();
                let scale = f32::from_ne_bytes(block[lines - 1][row]);
                let estimate = scale * (0.5 * product as f32 + 3.0);
                assert_eq!(value, 7.0 + estimate + 2.0 * scale, "{}", kernel.name());
                expected_squares += estimate * estimate;
            }
            assert!((squares / expected_squares - 1.0).abs() < 1e-5, "{}", kernel.name());
        }
    }
}

#[test]
fn selections_match_plain_loops() {
    let mut rng = Rng::with_seed(5);
    for (kernel, count) in available().flat_map(|k| (1..700).step_by(3).map(move |n| (k, n))) {
        let (mut values, blank) = (floats(&mut rng, count), rng.f32().powi(3));
        values.iter_mut().filter(|_| rng.f32() < blank).for_each(|v| *v = f32::NEG_INFINITY);
        let reaching = |floor: f32| values.iter().filter(|&&value| value >= floor).count();

        let (low, high) = (values[rng.usize(..count)], values[rng.usize(..count)]);
        let mut positions = vec![7];
        kernel.between(&values, low, high, &mut positions);
        let inside = (0..count as u32).filter(|&at| (low..high).contains(&values[at as usize]));
        assert_eq!(positions, inside.collect::<Vec<_>>(), "{}", kernel.name());
        assert_eq!(kernel.count_reaching(&values, low), reaching(low));

        let most = values.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        assert_eq!(Some(kernel.position_of_max(&values)), values.iter().position(|&v| v == most));

        let k = rng.usize(1..=count.min(140));
        let floor = kernel.rough_kth(&values, k);
        let limit = if reaching(f32::MIN) < 2 * k + 4 { count } else { 2 * k + 4 };
        assert!((k..=limit).contains(&reaching(floor)), "{}: {k} of {count}", kernel.name());
    }
}
