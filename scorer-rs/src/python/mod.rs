//! The module `recsys._scorer`, which only `recsys.score` and `recsys.kernels` import.

mod blend;
mod convert;
mod fork;
mod terms;

use crate::{Error, Ids, Metric, Request, cores, kernel};
use convert::{Limits, ids_array, ids_from, matrix};
use fork::detached;
use numpy::{
    IntoPyArray, PyArray1, PyArrayDyn, PyArrayMethods, PyReadonlyArrayDyn, PyUntypedArrayMethods,
};
use pyo3::PyTypeInfo;
use pyo3::exceptions::{PyKeyError, PyRuntimeError};
use pyo3::panic::PanicException;
use pyo3::prelude::*;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, RwLock};

pyo3::import_exception!(recsys.errors, InputError);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::Input(message) => InputError::new_err(message),
            Error::Io(error) => error.into(),
        }
    }
}

type Object<'py> = Bound<'py, PyAny>;
type Floats<'py> = PyReadonlyArrayDyn<'py, f32>;

/// A set of ids to pass as `exclude` or `allow` many times.
///
/// It finds its rows on first use and again after an index changes, and suits any index.
#[pyclass(frozen, module = "recsys.score")]
struct Filter(Arc<crate::Filter>);

#[pymethods]
impl Filter {
    #[new]
    fn new(ids: &Object) -> PyResult<Self> {
        Ok(Self(Arc::new(crate::Filter::new(ids_from(ids)?))))
    }
}

#[pyclass(frozen, module = "recsys._scorer")]
struct Index(RwLock<crate::Index>);

impl Index {
    fn reading<T: Send>(&self, py: Python, work: impl FnOnce(&crate::Index) -> T + Send) -> T {
        detached(py, || work(&self.0.read().expect("no update has panicked")))
    }

    fn writing<T: Send>(&self, py: Python, work: impl FnOnce(&mut crate::Index) -> T + Send) -> T {
        detached(py, || work(&mut self.0.write().expect("no update has panicked")))
    }
}

#[pymethods]
impl Index {
    #[new]
    fn new(ids: &Object, vectors: Floats, cosine: bool, axes: Floats) -> PyResult<Self> {
        let metric = if cosine { Metric::Cosine } else { Metric::Dot };
        let (py, ids, matrix, axes) = (
            ids.py(),
            ids_from(ids)?,
            matrix(vectors.as_slice()?, vectors.shape())?,
            axes.as_slice()?,
        );
        let index = py.detach(move || crate::Index::build(metric, &ids, matrix, axes))?;
        // glibc would keep a large build's scratch space, about a tenth of the matrix.
        #[cfg(target_env = "gnu")]
        #[expect(unsafe_code)]
        if index.len() >= 100_000 {
            // Safety: it has no preconditions.
            py.detach(|| unsafe { libc::malloc_trim(0) });
        }
        Ok(Self(RwLock::new(index)))
    }

    #[staticmethod]
    fn read(py: Python, path: PathBuf) -> PyResult<Self> {
        Ok(Self(RwLock::new(py.detach(|| crate::Index::read(&File::open(path)?))?)))
    }

    fn write(&self, py: Python, path: PathBuf) -> PyResult<()> {
        let file = File::create(path)?;
        Ok(self.reading(py, |index| index.write(&file))?)
    }

    /// The number of rows, the dimensions, and whether the metric is cosine.
    fn describe(&self, py: Python) -> (usize, usize, bool) {
        self.reading(py, |index| (index.len(), index.dims, index.metric == Metric::Cosine))
    }

    fn upsert(&self, ids: &Object, vectors: Floats) -> PyResult<()> {
        let (py, ids, matrix) =
            (ids.py(), ids_from(ids)?, matrix(vectors.as_slice()?, vectors.shape())?);
        Ok(self.writing(py, |index| index.upsert(&ids, matrix))?)
    }

    fn remove(&self, py: Python, ids: &Object) -> PyResult<()> {
        let ids = ids_from(ids)?;
        Ok(self.writing(py, |index| index.remove(&ids))?)
    }

    fn ids<'py>(&self, py: Python<'py>) -> PyResult<Object<'py>> {
        let ids = self.reading(py, crate::Index::ids);
        let count = ids.len();
        ids_array(py, ids, &[count], count)
    }

    fn contains<'py>(&self, py: Python<'py>, ids: &Object) -> PyResult<Bound<'py, PyArray1<bool>>> {
        let ids = ids_from(ids)?;
        Ok(self.reading(py, |index| index.contains(&ids))?.into_pyarray(py))
    }

    fn vectors<'py>(&self, py: Python<'py>, ids: &Object) -> PyResult<Object<'py>> {
        let ids: Ids = ids_from(ids)?;
        let (values, dims) = self.reading(py, |index| {
            let mut values = Vec::with_capacity(ids.len() * index.dims);
            for id in ids.iter() {
                let missing = || PyKeyError::new_err(format!("no vector has the id {id}"));
                values.extend_from_slice(index.vector(id).ok_or_else(missing)?);
            }
            PyResult::Ok((values, index.dims))
        })?;
        Ok(values.into_pyarray(py).reshape([ids.len(), dims])?.into_any())
    }

    fn search<'py>(
        &self,
        query: &Bound<'py, PyArrayDyn<f32>>,
        k: usize,
        exclude: &Object,
        allow: &Object,
        threads: Option<usize>,
        recall: f32,
    ) -> PyResult<(Object<'py>, Object<'py>)> {
        let (py, is_batch) = (query.py(), query.ndim() == 2);
        // A copy, so that no other thread can slip in a NaN after the check.
        let values = query.to_vec()?;
        let queries = matrix(&values, query.shape())?;
        let rows = queries.rows;
        let Limits { rule, rules } = Limits::new(exclude, allow, is_batch.then_some(rows))?;
        let threads = threads.map_or(cores(), |threads| threads.min(cores()));
        let request = Request { queries, k, recall, threads, rule: &rule, rules: &rules };
        let found = self.reading(py, |index| index.search(&request))?;
        if !is_batch {
            let count = found.counts[0];
            let scores = PyArray1::from_slice(py, &found.scores[..count]);
            return Ok((ids_array(py, found.ids, &found.counts, count)?, scores.into_any()));
        }
        let ids = ids_array(py, found.ids, &found.counts, found.width)?;
        let scores = found.scores.into_pyarray(py).reshape([rows, found.width])?;
        Ok((ids.call_method1("reshape", (rows, found.width))?, scores.into_any()))
    }

    /// For tests and benchmarks.
    fn use_kernel(&self, py: Python, name: &str) -> PyResult<()> {
        let kernel = kernel::available().find(|kernel| kernel.name() == name);
        let kernel = kernel.ok_or_else(|| PyKeyError::new_err(name.to_owned()))?;
        self.writing(py, |index| index.kernel = kernel);
        Ok(())
    }
}

/// The kernels that this CPU runs, fastest first.
#[pyfunction]
fn kernels() -> Vec<&'static str> {
    kernel::available().map(|kernel| kernel.name()).collect()
}

#[pymodule]
fn _scorer(module: &Bound<PyModule>) -> PyResult<()> {
    fork::register()?;
    // A panic is a BaseException, which would pass the handlers that keep a server answering.
    let (panic, error) = (PanicException::type_object, PyRuntimeError::type_object);
    panic(module.py()).setattr("__bases__", (error(module.py()),))?;
    blend::register(module)?;
    module.add_class::<Filter>()?;
    module.add_class::<Index>()?;
    module.add_class::<terms::TermIndex>()?;
    module.add_function(wrap_pyfunction!(kernels, module)?)
}
