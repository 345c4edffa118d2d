//! The parts of approximate search and the whole of it, for every kernel, against float64.

use super::lists::Shapes;
use super::misses::{HOPELESS, Outlook};
use super::quantize::{ERROR, Rotation, middle};
use crate::kernel::{self, BLOCK, Estimator, Kernel, lines_in_block};
use crate::tests::dot;
use crate::*;
use fastrand::Rng;
use std::collections::BTreeMap;

fn noise(rng: &mut Rng, count: usize) -> Vec<f32> {
    (0..count).map(|_| rng.f32() + rng.f32() + rng.f32() - 1.5).collect()
}

fn rotated(kernel: &dyn Kernel, vector: &[f32]) -> Vec<f32> {
    let mut rotated = vector.to_vec();
    kernel.rotate(&Rotation::new(vector.len()), &mut rotated, &mut Vec::new());
    rotated
}

#[test]
fn a_rotation_keeps_products_and_spreads_a_spike() {
    let mut rng = Rng::with_seed(1);
    for (kernel, dims) in kernel::available().flat_map(|k| [1, 16, 50, 384].map(|dims| (k, dims))) {
        let (a, b) = (noise(&mut rng, dims), noise(&mut rng, dims));
        assert!((dot(&rotated(kernel, &a), &rotated(kernel, &b)) - dot(&a, &b)).abs() < 1e-4);
        let mut spike = vec![0.0; dims];
        spike[rng.usize(..dims)] = 1.0;
        let spread = rotated(kernel, &spike);
        assert!(spread.iter().all(|value| value * value * (spread.len() as f32) < 16.0));
    }
}

#[test]
fn estimates_have_no_bias_and_the_stated_error() {
    let mut rng = Rng::with_seed(2);
    for (kernel, bits) in kernel::available().flat_map(|kernel| [(kernel, 2), (kernel, 4)]) {
        let (dims, mut errors) = (208, Vec::new());
        for _ in 0..40 {
            let query = rotated(kernel, &noise(&mut rng, dims));
            let mut words = Vec::new();
            let (unit, sum) = kernel.quantize_query(&query, &mut words);
            let mut block = vec![[[0; 4]; BLOCK]; lines_in_block(dims, bits)];
            let mut expected = Vec::new();
            for place in 0..BLOCK {
                // A row that leans towards the query is the one that a bias would harm.
                let mut row = rotated(kernel, &noise(&mut rng, dims));
                row.iter_mut().zip(&query).for_each(|(value, query)| *value += 0.3 * query);
                kernel.quantize(&row, bits, &mut block, place, &mut vec![0.0; dims]);
                expected.push(dot(&row, &query));
            }
            let (bias, mut values) = (-unit * sum * middle(bits), [0.0; BLOCK]);
            let by = Estimator { words: &words, bits, unit, bias, margin: 0.0, base: 0.0 };
            kernel.estimate(&block, &block, &by, &mut values);
            let scales = block[block.len() - 1].map(f32::from_ne_bytes);
            errors.extend((0..BLOCK).map(|at| {
                let deviation = f64::from(ERROR * scales[at]) * dot(&query, &query).sqrt();
                (f64::from(values[at]) - expected[at]) / deviation
            }));
        }
        let count = errors.len() as f64;
        let mean = errors.iter().sum::<f64>() / count;
        let deviation = (errors.iter().map(|error| error * error).sum::<f64>() / count).sqrt();
        assert!(mean.abs() < 0.15 && (0.85..1.1).contains(&deviation), "{mean} {deviation}");
    }
}

#[test]
fn a_lists_misses_follow_the_normal_distribution() {
    // The distribution function at 0, -1, -2 and -3.
    let normal = [0.5, 0.1587, 0.022_75, 0.001_35];
    let mut shapes = Shapes { sizes: vec![10.0; 16], radii: vec![4.0; 16], norms: vec![9.0; 16] };
    let mut bases = [f32::NEG_INFINITY; 16];
    bases[..5].copy_from_slice(&[5.0, 3.0, 1.0, -1.0, 4.0]);
    shapes.norms[4] = 4.9;
    let outlook = Outlook { shapes: &shapes, bases: &bases, floor: 5.0, spread: 0.5, length: 1.0 };
    for kernel in kernel::available() {
        let (mut ranks, mut misses) = ([0.0; 16], [0.0; 16]);
        let total = kernel.rank_lists(&outlook, &mut ranks, &mut misses);
        assert_eq!(ranks[..4], [0.0, -1.0, -2.0, -3.0]);
        assert_eq!((&ranks[4..], &misses[4..]), (&[HOPELESS; 12][..], &[0.0; 12][..]));
        assert!(misses.iter().zip(normal).all(|(m, p)| (0.9..1.2).contains(&(m / 10.0 / p))));
        assert_eq!(total, misses.iter().sum());
    }
}

#[test]
fn searches_reach_their_recall_through_upserts_and_removals() {
    let mut rng = Rng::with_seed(3);
    let (dims, k, count) = (40, 10, 60);
    let centres = noise(&mut rng, 120 * dims);
    let clustered = |rng: &mut Rng, rows: usize, clusters: usize| {
        let mut values = noise(rng, rows * dims);
        for row in values.chunks_mut(dims) {
            let centre = &centres[rng.usize(..clusters) * dims..];
            row.iter_mut().zip(centre).for_each(|(value, centre)| *value += 1.5 * centre);
        }
        values
    };
    let (mut index, mut stored) = (Index::new(Metric::Dot, dims, 0).unwrap(), BTreeMap::new());
    // Later rows open new clusters, and the removals empty whole groups.
    for (rows, clusters, removed) in [(7000, 100, 0), (1500, 120, 2500)] {
        let (ids, values) =
            (rng.choose_multiple(0..8000, rows), clustered(&mut rng, rows, clusters));
        stored.extend(ids.iter().copied().zip(values.chunks(dims).map(<[f32]>::to_vec)));
        index.upsert(&Ids::Ints(ids), Matrix { values: &values, rows, dims }).unwrap();
        let removed = rng.choose_multiple(0..8000, removed);
        removed.iter().for_each(|id| _ = stored.remove(id));
        index.remove(&Ids::Ints(removed)).unwrap();
        assert_eq!(index.lists.get().is_some(), clusters == 120, "the lists outlive changes");

        let values = clustered(&mut rng, count, clusters);
        let kth = |query: &[f32]| {
            let mut scores: Vec<f64> = stored.values().map(|row| -dot(row, query)).collect();
            -*scores.select_nth_unstable_by(k - 1, f64::total_cmp).1
        };
        let kths: Vec<f64> = values.chunks(dims).map(kth).collect();
        for kernel in kernel::available() {
            index.kernel = kernel;
            let (queries, rule) = (Matrix { values: &values, rows: count, dims }, &Rule::default());
            let request = Request { queries, k, recall: 0.9, threads: 1, rule, rules: &[] };
            let Ids::Ints(ids) = index.search(&request).unwrap().ids else { panic!("integers") };
            let lists = index.lists.get().unwrap().as_ref().unwrap();
            assert!(lists.effort(&index, k, 0.9).is_some(), "the search was approximate");
            let mut found = 0;
            for ((query, ids), kth) in values.chunks(dims).zip(ids.chunks(k)).zip(&kths) {
                let scores: Vec<f64> = ids.iter().map(|id| dot(&stored[id], query)).collect();
                assert!(scores.is_sorted_by(|a, b| a > b), "{}: {ids:?}", kernel.name());
                found += scores.iter().filter(|&score| score >= kth).count();
            }
            assert!(found >= count * k * 9 / 10, "{}: {found}", kernel.name());
        }
    }
}
