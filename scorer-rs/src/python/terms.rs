//! `TermIndex`, over NumPy arrays.

use crate::error::require;
use numpy::{IntoPyArray, PyArray1, PyReadonlyArray1};
use pyo3::prelude::*;

type Rows<'py> = PyReadonlyArray1<'py, isize>;
type Numbers<'py> = PyReadonlyArray1<'py, f64>;

/// Sparse TF-IDF vectors by row number. Not safe to share between threads without a lock.
#[pyclass(module = "recsys.score")]
pub struct TermIndex(crate::TermIndex);

#[pymethods]
impl TermIndex {
    #[new]
    fn new() -> Self {
        Self(crate::TermIndex::default())
    }

    #[staticmethod]
    fn from_arrays(arrays: [PyReadonlyArray1<u32>; 5], recency: Numbers) -> PyResult<Self> {
        let mut slices = [&[][..]; 5];
        for (slice, array) in slices.iter_mut().zip(&arrays) {
            *slice = array.as_slice()?;
        }
        let (py, recency) = (recency.py(), recency.as_slice()?);
        Ok(Self(py.detach(|| crate::TermIndex::from_arrays(slices, recency))))
    }

    fn to_arrays<'py>(
        &self,
        py: Python<'py>,
    ) -> ([Bound<'py, PyArray1<u32>>; 5], Bound<'py, PyArray1<f64>>) {
        let (arrays, recency) = py.detach(|| self.0.to_arrays());
        (arrays.map(|array| array.into_pyarray(py)), recency.into_pyarray(py))
    }

    fn __len__(&self) -> usize {
        self.0.len()
    }

    fn upsert(
        &mut self,
        py: Python,
        rows: Vec<u32>,
        terms: Vec<Bound<pyo3::types::PyBytes>>,
        published: Vec<f64>,
        tie_breakers: Vec<f64>,
    ) -> PyResult<()> {
        let lengths = [terms.len(), published.len(), tie_breakers.len()];
        require!(lengths == [rows.len(); 3], "each row needs its terms, time and tie-breaker");
        let unpack = |bytes: &[u8]| -> Vec<u32> {
            bytes.as_chunks().0.iter().map(|&term| u32::from_le_bytes(term)).collect()
        };
        let terms: Vec<_> = terms.iter().map(|bytes| unpack(bytes.as_bytes())).collect();
        let each = |at: usize| (rows[at], &terms[at][..], (published[at], tie_breakers[at]));
        py.detach(|| self.0.upsert((0..rows.len()).map(each)));
        Ok(())
    }

    fn cosines<'py>(
        &mut self,
        query: Rows<'py>,
        shares: Numbers,
        rows: Rows,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let rows = bytemuck::cast_slice(rows.as_slice()?);
        let cosines = self.0.cosines(&weighted(&query, &shares)?, rows);
        Ok(cosines.into_iter().map(f64::from).collect::<Vec<_>>().into_pyarray(query.py()))
    }

    fn search<'py>(
        &mut self,
        query: Rows<'py>,
        shares: Numbers,
        allowed: Option<PyReadonlyArray1<bool>>,
        k: usize,
        budget: usize,
    ) -> PyResult<Bound<'py, PyArray1<isize>>> {
        let allowed = allowed.as_ref().map(|mask| mask.as_slice()).transpose()?;
        let rows = self.0.search(&weighted(&query, &shares)?, allowed, k, budget);
        Ok(bytemuck::cast_vec(rows).into_pyarray(query.py()))
    }
}

fn weighted(rows: &Rows, shares: &Numbers) -> PyResult<Vec<(usize, f32)>> {
    let pairs = rows.as_slice()?.iter().zip(shares.as_slice()?);
    Ok(pairs.map(|(&row, &share)| (row as usize, share as f32)).collect())
}
