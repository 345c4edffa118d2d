//! The bounds and whole searches, for every kernel, against float64. These need no Python, so
//! they also run under an emulator.

use crate::kernel::{self, GROUP, Kernel, Sheet};
use crate::query::Query;
use crate::vector::norm;
use crate::*;
use fastrand::Rng;
use std::collections::BTreeMap;

const KINDS: usize = 8;

/// Vectors of one of several troublesome kinds.
fn vectors(rng: &mut Rng, kind: usize, rows: usize, dims: usize, size: f32) -> Vec<f32> {
    let value = |at: usize| {
        let (noise, dim) = (rng.f32() + rng.f32() - 1.0, at % dims);
        size * match kind {
            0 => noise,
            // The largest sums: every code is at its limit, with the query's sign or against it.
            1 => [1.0, -1.0][at / dims % 2],
            2 => noise.signum(),
            3 => 1.0 + noise * 1e-5,
            4 => noise / (1 + dim * dim) as f32,
            5 => noise * 10_f32.powi((at / dims % 7) as i32 - 6),
            6 => (noise * 0.7).round(),
            _ => ((at / dims % 3 + dim) % 5) as f32,
        }
    };
    (0..rows * dims).map(value).collect()
}

pub fn dot(a: &[f32], b: &[f32]) -> f64 {
    a.iter().zip(b).map(|(&a, &b)| f64::from(a) * f64::from(b)).sum()
}

/// An empty index, which from 5 dimensions on has sketches along three slanted axes.
fn index(kernel: &'static dyn Kernel, metric: Metric, dims: usize) -> Index {
    let slanted = [[0.6, 0.8, 0.0], [-0.8, 0.6, 0.0], [0.0, 0.0, 1.0]];
    let pad = |axis: [f32; 3]| axis.into_iter().chain(std::iter::repeat(0.0)).take(dims);
    let axes: Vec<f32> = slanted.into_iter().flat_map(pad).filter(|_| dims >= 5).collect();
    let empty = Matrix { values: &[], rows: 0, dims };
    Index { kernel, ..Index::build(metric, &Ids::NONE, empty, &axes).unwrap() }
}

#[test]
fn every_score_lies_within_its_bounds() {
    let mut rng = Rng::with_seed(1);
    for (kernel, trial) in kernel::available().flat_map(|k| (0..KINDS * 24).map(move |t| (k, t))) {
        let dims = rng.choice([1, 2, 5, 16, 63, 64, 65, 200]).unwrap();
        let size = rng.choice([1.0, 1.0, 1e-42, 1e-33, 1e-20, 1e20, 1e35]).unwrap();
        let rows = rng.choice([2, 77, GROUP]).unwrap();
        let values = vectors(&mut rng, trial % KINDS, rows, dims, size);
        let mut index = index(kernel, [Metric::Dot, Metric::Cosine][trial / KINDS % 2], dims);
        index
            .upsert(&Ids::Ints((0..rows as i64).collect()), Matrix { values: &values, rows, dims })
            .unwrap();

        let others = (0..KINDS).map(|kind| vectors(&mut rng, kind, 1, dims, 1.0));
        for vector in others.chain([values[..dims].to_vec()]) {
            let mut query = Query::default();
            query.set(&index, &vector);
            let (mut base, mut scores) = ([0.0], vec![0.0; rows]);
            kernel.score_rows(&[&index.centroids], &query.values, &mut base);
            kernel.score_matrix(index.rows.block(0), &[&query.values], &mut [&mut scores]);

            let group = &index.groups[0];
            let raised = base[0] + query.rounding(group);
            let mut sheets = [Sheet::default(); 2];
            kernel.scan(
                index.codes.block(0),
                &[query.coded.probe(&group.summary, raised, 0.0)],
                &mut sheets,
            );
            sheets[1] = sheets[0];
            if let Some(sketches) = &index.sketches {
                let probe = query.coded_sketch.probe(&sketches.summaries[0], raised, 0.0);
                kernel.scan(sketches.codes.block(0), &[probe], &mut sheets[1..]);
            }
            for (row, score) in scores.into_iter().enumerate() {
                let [high, sketch] = sheets.each_ref().map(|sheet| sheet.highs[row]);
                let (low, ceiling) = (high - query.width(group), query.ceiling(base[0], group));
                let holds = low <= score && score <= high.min(sketch) && score < ceiling;
                assert!(
                    holds,
                    "{} {trial}: {low} {score} {high} {sketch} {ceiling}",
                    kernel.name()
                );
            }
        }
    }
}

#[test]
fn searches_match_brute_force_through_upserts_and_removals() {
    let mut rng = Rng::with_seed(2);
    for (kernel, kind) in kernel::available().flat_map(|k| (0..KINDS).map(move |kind| (k, kind))) {
        let (dims, size) =
            (rng.choice([3, 17, 70]).unwrap(), rng.choice([1e-15, 1.0, 1e15]).unwrap());
        let (mut index, mut stored) = (index(kernel, Metric::Dot, dims), BTreeMap::new());
        for rows in [1500, 1, 300, 40] {
            let ids = rng.choose_multiple(0..2000, rows);
            let values = vectors(&mut rng, kind, rows, dims, size);
            stored.extend(ids.iter().copied().zip(values.chunks(dims).map(<[f32]>::to_vec)));
            index.upsert(&Ids::Ints(ids), Matrix { values: &values, rows, dims }).unwrap();
            let [removed, excluded] = [(); 2].map(|()| rng.choose_multiple(0..2000, 200));
            stored.retain(|id, _| !removed.contains(id));
            index.remove(&Ids::Ints(removed)).unwrap();

            let mut eligible = stored.clone();
            eligible.retain(|id, _| !excluded.contains(id));
            let exclude = Some(Selection { lists: vec![Ids::Ints(excluded)], filters: Vec::new() });
            let (k, values) = (rng.usize(1..60), vectors(&mut rng, kind, 7, dims, 1.0));
            let (queries, rule) =
                (Matrix { values: &values, rows: 7, dims }, &Rule { exclude, allow: None });
            let found = index
                .search(&Request { queries, k, recall: 1.0, threads: 1, rule, rules: &[] })
                .unwrap();
            let Ids::Ints(ids) = found.ids else { panic!("ids are integers") };
            assert_eq!(found.counts, [k; 7]);
            for ((query, ids), scores) in
                values.chunks(dims).zip(ids.chunks(k)).zip(found.scores.chunks(k))
            {
                assert_best(&eligible, query, ids, scores);
            }
        }
    }
}

fn assert_best(rows: &BTreeMap<i64, Vec<f32>>, query: &[f32], ids: &[i64], scores: &[f32]) {
    assert!(ids.iter().all(|id| rows.contains_key(id)));
    assert!(scores.iter().map(|score| -score).zip(ids).is_sorted_by(|a, b| a < b));
    for (id, row) in rows {
        let (exact, margin) = (dot(row, query), 1e-6 * norm(row) * norm(query));
        match ids.iter().position(|found| found == id) {
            Some(at) => assert!((f64::from(scores[at]) - exact).abs() <= margin),
            None => assert!(exact - margin <= f64::from(scores[ids.len() - 1])),
        }
    }
}
