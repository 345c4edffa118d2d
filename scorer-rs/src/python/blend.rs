//! `crate::blend`, over NumPy arrays. `recsys/_scorer.pyi` describes each function.

use crate::blend::signals::{self, Table};
use crate::blend::{self, Allowed, fold_in, rules};
use crate::error::require;
use numpy::ndarray::Array2;
use numpy::{
    Element, IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2,
    PyUntypedArrayMethods,
};
use pyo3::prelude::*;

type In<'py, T> = PyReadonlyArray1<'py, T>;
type Array<'py, T> = Bound<'py, PyArray1<T>>;
type Out<'py, T> = PyResult<Array<'py, T>>;
type Matrix<'py> = PyResult<Bound<'py, PyArray2<f64>>>;
type Scored<'py> = (Array<'py, isize>, Array<'py, f64>);
type Shortlist<'py> = (Array<'py, isize>, Bound<'py, PyArray2<f64>>, Array<'py, f64>);
type Masks<'py> = (In<'py, bool>, Option<In<'py, bool>>);

fn indices<'a>(rows: &'a In<isize>) -> PyResult<&'a [usize]> {
    Ok(bytemuck::cast_slice(rows.as_slice()?))
}

fn table<'a, T: Element>(array: &'a PyReadonlyArray2<T>) -> PyResult<Table<'a, T>> {
    require!(array.is_c_contiguous(), "a table must be laid out by rows");
    Ok(Table { values: array.as_slice()?, width: array.shape()[1] })
}

fn allowed<'a>((eligible, blocked): &'a Masks) -> PyResult<Allowed<'a>> {
    let blocked = blocked.as_ref().map(|mask| mask.as_slice()).transpose()?;
    Ok(Allowed { eligible: eligible.as_slice()?, blocked })
}

fn rows_array(py: Python<'_>, rows: Vec<usize>) -> Out<'_, isize> {
    Ok(PyArray1::from_slice(py, bytemuck::cast_slice(&rows)))
}

fn matrix(py: Python<'_>, values: Vec<f64>, width: usize) -> Matrix<'_> {
    let shape = (values.len() / width, width);
    Ok(Array2::from_shape_vec(shape, values).expect("whole lines").into_pyarray(py))
}

#[pyfunction]
fn best_places<'py>(
    rows: In<'py, isize>,
    scores: In<f64>,
    ties: In<f64>,
    count: usize,
) -> Out<'py, isize> {
    let (ties, scores) = (ties.as_slice()?, scores.as_array());
    let merits = indices(&rows)?.iter().zip(scores).map(|(&row, score)| score + ties[row]);
    rows_array(rows.py(), blend::top(merits.zip(0..rows.len()), count))
}

#[pyfunction]
fn best_allowed<'py>(
    rows: In<'py, isize>,
    scores: In<f64>,
    ties: In<f64>,
    masks: Masks,
    count: usize,
) -> Out<'py, isize> {
    let (ties, allowed) = (ties.as_slice()?, allowed(&masks)?);
    let scored = indices(&rows)?.iter().zip(scores.as_slice()?);
    let kept = scored.filter(|(row, _)| allowed.has(**row));
    rows_array(rows.py(), blend::top(kept.map(|(&row, score)| (score + ties[row], row)), count))
}

#[pyfunction]
fn first_allowed<'py>(rows: In<'py, isize>, masks: Masks, count: usize) -> Out<'py, isize> {
    let (allowed, given) = (allowed(&masks)?, rows.as_array());
    let kept = given.iter().map(|&row| row as usize).filter(|&row| allowed.has(row));
    rows_array(rows.py(), kept.take(count).collect())
}

#[pyfunction]
fn union<'py>(py: Python<'py>, lists: Vec<In<isize>>) -> Out<'py, isize> {
    let mut rows = lists.iter().map(indices).collect::<PyResult<Vec<_>>>()?.concat();
    rows.sort_unstable();
    rows.dedup();
    rows_array(py, rows)
}

#[pyfunction]
fn popularity_signals<'py>(
    levels: PyReadonlyArray2<f64>,
    now: In<f64>,
    recent: usize,
    prior: f64,
    rows: In<'py, isize>,
) -> Matrix<'py> {
    let found =
        signals::popularity(table(&levels)?, now.as_slice()?, recent, prior, indices(&rows)?);
    matrix(rows.py(), found, now.len() + 1)
}

#[pyfunction]
fn tag_interests(
    tags: PyReadonlyArray2<i32>,
    norms: In<f64>,
    rarity: In<f64>,
    rows: In<isize>,
    shares: Vec<f64>,
    stated: Vec<(usize, f64)>,
) -> PyResult<Vec<(usize, f64)>> {
    let (tags, norms) = (table(&tags)?, norms.as_slice()?);
    let votes = indices(&rows)?.iter().zip(shares).flat_map(|(&row, share)| {
        let own = tags.line(row).iter().filter(|&&tag| tag > 0);
        own.map(move |&tag| (tag as usize, share * norms[row]))
    });
    Ok(signals::interests(votes.chain(stated).collect(), rarity.as_slice()?))
}

#[pyfunction]
fn tag_matches<'py>(
    tags: PyReadonlyArray2<i32>,
    norms: In<f64>,
    interests: Vec<(usize, f64)>,
    rows: In<'py, isize>,
) -> Matrix<'py> {
    let found = signals::tag_matches(table(&tags)?, norms.as_slice()?, &interests, indices(&rows)?);
    matrix(rows.py(), found, 1)
}

#[pyfunction]
fn shares_of_best<'py>(
    vectors: PyReadonlyArray2<f32>,
    scales: Option<In<f32>>,
    vector: In<f32>,
    places: In<'py, isize>,
) -> Matrix<'py> {
    require!(vector.len() == vectors.shape()[1], "the vector has {} dimensions", vector.len());
    let (vectors, vector) = (table(&vectors)?, vector.as_slice()?);
    let scales = scales.as_ref().map(|scales| scales.as_slice()).transpose()?;
    matrix(places.py(), signals::shares_of_best(vectors, scales, vector, places.as_slice()?), 1)
}

#[pyfunction]
fn ridge<'py>(
    vectors: PyReadonlyArray2<'py, f32>,
    scales: Vec<f32>,
    targets: Vec<f32>,
    penalty: f64,
) -> Out<'py, f32> {
    let given = table(&vectors)?;
    let lengths = [scales.len(), targets.len()];
    require!(!vectors.is_empty() && lengths == [vectors.shape()[0]; 2], "the lengths differ");
    let mut design = given.values.to_vec();
    for (line, scale) in design.chunks_mut(given.width).zip(scales) {
        line.iter_mut().for_each(|value| *value *= scale);
    }
    Ok(PyArray1::from_slice(vectors.py(), &fold_in::ridge(&design, &targets, penalty)))
}

#[pyfunction]
fn shortlist<'py>(
    rows: In<'py, isize>,
    blocks: Vec<(usize, PyReadonlyArray2<f64>)>,
    weights: In<f64>,
    ties: In<f64>,
    count: usize,
    floor: f64,
) -> PyResult<Shortlist<'py>> {
    let (py, rows, weights, ties) =
        (rows.py(), indices(&rows)?, weights.as_slice()?, ties.as_slice()?);
    let tables = blocks.iter().map(|(start, block)| Ok((*start, table(block)?)));
    let tables = tables.collect::<PyResult<Vec<_>>>()?;
    let mut scores = vec![0.0; rows.len()];
    for (start, table) in &tables {
        require!(table.values.len() == rows.len() * table.width, "a block lacks a line for a row");
        for (score, line) in scores.iter_mut().zip(table.values.chunks(table.width)) {
            line.iter().zip(&weights[*start..]).for_each(|(signal, by)| *score += signal * by);
        }
    }
    let above = (0..rows.len()).filter(|&at| scores[at] > floor);
    let best = blend::top(above.map(|at| (scores[at] + ties[rows[at]], at)), count);
    let mut signals = vec![0.0; best.len() * weights.len()];
    for (line, &at) in signals.chunks_mut(weights.len()).zip(&best) {
        for (start, table) in &tables {
            line[*start..][..table.width].copy_from_slice(table.line(at));
        }
    }
    Ok((
        rows_array(py, best.iter().map(|&at| rows[at]).collect())?,
        matrix(py, signals, weights.len())?,
        PyArray1::from_iter(py, best.iter().map(|&at| scores[at])),
    ))
}

#[pyfunction]
fn largest_groups(parts: PyReadonlyArray2<f64>, groups: Vec<usize>) -> PyResult<Vec<usize>> {
    let parts = table(&parts)?;
    let lines = parts.values.chunks(parts.width);
    Ok(lines.map(|line| blend::largest_group(line.iter().copied(), &groups)).collect())
}

/// Not safe to share between threads without a lock.
#[pyclass(module = "recsys._scorer")]
struct RuleTable(rules::Rules);

#[pymethods]
impl RuleTable {
    #[new]
    fn new(
        nearness: Vec<f64>,
        apart: f64,
        visit: f64,
        recency: Vec<f64>,
        earlier: usize,
        prior: f64,
    ) -> Self {
        Self(rules::Rules::new(rules::Policy { nearness, apart, visit, recency, earlier, prior }))
    }

    fn firsts<'py>(&mut self, users: In<'py, i64>, rows: In<isize>) -> Out<'py, bool> {
        let (py, pairs) = (users.py(), users.as_slice()?.iter().zip(indices(&rows)?));
        let firsts = pairs.map(|(&user, &row)| self.0.is_first(user as u64, row));
        Ok(py.detach(|| firsts.collect::<Vec<_>>()).into_pyarray(py))
    }

    fn observe(&mut self, users: In<i64>, rows: In<isize>, times: In<f64>) -> PyResult<()> {
        let actions = users.as_slice()?.iter().zip(indices(&rows)?).zip(times.as_slice()?);
        users.py().detach(|| {
            actions.for_each(|((&user, &row), &time)| self.0.observe(user as u64, row, time));
        });
        Ok(())
    }

    fn tally<'py>(
        &mut self,
        last: usize,
        recent: Vec<usize>,
        shares: Vec<f64>,
        weights: In<'py, f64>,
    ) -> PyResult<Scored<'py>> {
        self.0.tally(last, recent.into_iter().zip(shares));
        let (py, weights, size) = (weights.py(), weights.as_slice()?, self.0.tallied.len());
        let (mut rows, mut totals) = (Vec::with_capacity(size), Vec::with_capacity(size));
        for &(row, sums) in &self.0.tallied {
            let total = sums[0] * weights[0] + sums[1] * weights[1] + sums[2] * weights[2];
            if total > 0.0 {
                rows.push(row as isize);
                totals.push(total);
            }
        }
        Ok((rows.into_pyarray(py), totals.into_pyarray(py)))
    }

    fn sums<'py>(&self, rows: In<'py, isize>, scale: f64) -> Matrix<'py> {
        let sums = indices(&rows)?.iter().flat_map(|&row| self.0.sums(row));
        matrix(rows.py(), sums.map(|sum| sum * scale).collect(), 3)
    }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    module.add_class::<RuleTable>()?;
    module.add_function(wrap_pyfunction!(best_places, module)?)?;
    module.add_function(wrap_pyfunction!(best_allowed, module)?)?;
    module.add_function(wrap_pyfunction!(first_allowed, module)?)?;
    module.add_function(wrap_pyfunction!(union, module)?)?;
    module.add_function(wrap_pyfunction!(shortlist, module)?)?;
    module.add_function(wrap_pyfunction!(largest_groups, module)?)?;
    module.add_function(wrap_pyfunction!(ridge, module)?)?;
    module.add_function(wrap_pyfunction!(popularity_signals, module)?)?;
    module.add_function(wrap_pyfunction!(tag_interests, module)?)?;
    module.add_function(wrap_pyfunction!(tag_matches, module)?)?;
    module.add_function(wrap_pyfunction!(shares_of_best, module)?)
}
