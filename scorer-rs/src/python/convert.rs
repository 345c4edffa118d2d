//! Python's ids, filters and arrays to ours, and back.

use super::{Filter, InputError, Object};
use crate::error::require;
use crate::{Ids, Matrix, Rule, Selection};
use numpy::{IntoPyArray, PyArray1, PyArrayMethods, PyUntypedArray, PyUntypedArrayMethods};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyByteArray, PyBytes, PyInt, PyList, PyString, PyTuple};

/// One vector, or a row for each.
pub fn matrix<'a>(values: &'a [f32], shape: &[usize]) -> PyResult<Matrix<'a>> {
    require!(matches!(shape.len(), 1 | 2), "expected 1 or 2 axes, got the shape {shape:?}");
    let rows = if shape.len() == 2 { shape[0] } else { 1 };
    Ok(Matrix { values, rows, dims: shape[shape.len() - 1] })
}

/// Any iterable of ids, or one id alone.
pub fn ids_from(object: &Object) -> PyResult<Ids> {
    let mut ids = Ids::NONE;
    gather(object, &mut ids, &mut |other, at| Err(not_an_id(other, at)))?;
    Ok(ids)
}

/// Appends the ids in `object`, and hands `nested` each member that is a collection itself.
fn gather(
    object: &Object,
    ids: &mut Ids,
    nested: &mut dyn FnMut(&Object, usize) -> PyResult<()>,
) -> PyResult<()> {
    if let Ok(list) = object.cast::<PyList>() {
        return gather_members(list.iter().map(Ok), ids, nested);
    }
    if let Ok(array) = object.cast::<PyArray1<i64>>()
        && let Ok(values) = array.to_vec()
    {
        *ids = Ids::Ints(values);
        return Ok(());
    }
    if object.cast::<PyUntypedArray>().is_ok() {
        return gather(&object.call_method0("tolist")?, ids, nested);
    }
    if is_collection(object)? {
        return gather_members(object.try_iter()?, ids, nested);
    }
    gather_members([Ok(object.clone())].into_iter(), ids, nested)
}

fn gather_members<'py>(
    members: impl Iterator<Item = PyResult<Object<'py>>>,
    ids: &mut Ids,
    nested: &mut dyn FnMut(&Object, usize) -> PyResult<()>,
) -> PyResult<()> {
    let expected = members.size_hint().0.min(1 << 20);
    let (mut ints, mut texts) = (Vec::new(), Vec::new());
    for (at, member) in members.enumerate() {
        let member = member?;
        let text = member.cast_exact::<PyString>();
        if let Ok(text) = text.or_else(|_| member.cast::<PyString>()) {
            texts.reserve(expected.saturating_sub(texts.len()));
            texts.push(text.to_str().map_err(|_| not_an_id(&member, at))?.into());
        } else if let Some(int) = integer(&member) {
            ints.reserve(expected.saturating_sub(ints.len()));
            ints.push(int);
        } else if is_collection(&member)? {
            nested(&member, at)?;
        } else {
            return Err(not_an_id(&member, at));
        }
        require!(ints.is_empty() || texts.is_empty(), "ids mix integers and strings at row {at}");
    }
    *ids = if texts.is_empty() { Ids::Ints(ints) } else { Ids::Texts(texts) };
    Ok(())
}

fn integer(object: &Object) -> Option<i64> {
    // A mask of booleans would otherwise pass for the ids 0 and 1. The rest spares an exception.
    let other = !object.is_exact_instance_of::<PyInt>()
        && (object.is_instance_of::<PyBool>()
            || object.is_instance_of::<Filter>()
            || object.is_instance_of::<PyList>());
    if other { None } else { object.extract().ok() }
}

fn is_collection(object: &Object) -> PyResult<bool> {
    let is_text = object.is_instance_of::<PyString>()
        || object.is_instance_of::<PyBytes>()
        || object.is_instance_of::<PyByteArray>();
    Ok(!is_text
        && (object.is_instance_of::<Filter>()
            || object.hasattr(pyo3::intern!(object.py(), "__iter__"))?))
}

fn not_an_id(object: &Object, at: usize) -> PyErr {
    let shown: String = format!("{object:?}").chars().take(40).collect();
    InputError::new_err(format!("the id at row {at} is not a string or a 64-bit integer: {shown}"))
}

/// `exclude` and `allow`, sorted into what holds for all queries and what holds for each.
#[derive(Default)]
pub struct Limits {
    pub rule: Rule,
    pub rules: Vec<Rule>,
}

impl Limits {
    pub fn new(exclude: &Object, allow: &Object, batch: Option<usize>) -> PyResult<Self> {
        let mut limits = Self::default();
        limits.add("exclude", exclude, batch, |rule| &mut rule.exclude)?;
        limits.add("allow", allow, batch, |rule| &mut rule.allow)?;
        Ok(limits)
    }

    fn add(
        &mut self,
        name: &str,
        object: &Object,
        batch: Option<usize>,
        field: fn(&mut Rule) -> &mut Option<Selection>,
    ) -> PyResult<()> {
        match batch {
            Some(queries) if is_one_for_each(object)? => {
                let given = object.len()?;
                require!(given == queries, "{name} has {given} entries for {queries} queries");
                self.rules.resize_with(queries, Rule::default);
                for (rule, entry) in self.rules.iter_mut().zip(object.try_iter()?) {
                    *field(rule) = selection(&entry?)?;
                }
            }
            _ => *field(&mut self.rule) = selection(object)?,
        }
        Ok(())
    }
}

/// Whether this is a sequence of collections, rather than a collection of ids.
fn is_one_for_each(object: &Object) -> PyResult<bool> {
    let is_sequence = object.is_instance_of::<PyList>()
        || object.is_instance_of::<PyTuple>()
        || object.cast::<PyUntypedArray>().is_ok_and(|array| array.ndim() > 0);
    if !is_sequence || object.is_empty()? {
        return Ok(false);
    }
    for member in object.try_iter()? {
        let member = member?;
        if !member.is_none() && !is_collection(&member)? {
            return Ok(false);
        }
    }
    Ok(true)
}

/// `None`, a filter, ids, or a collection of filters and collections of ids.
fn selection(object: &Object) -> PyResult<Option<Selection>> {
    if object.is_none() {
        return Ok(None);
    }
    let mut selection = Selection::default();
    let mut add = |part: &Object, _| {
        match part.cast::<Filter>() {
            Ok(filter) => selection.filters.push(filter.get().0.clone()),
            Err(_) => selection.lists.push(ids_from(part)?),
        }
        Ok(())
    };
    let mut ids = Ids::NONE;
    if object.is_instance_of::<Filter>() {
        add(object, 0)?;
    } else {
        gather(object, &mut ids, &mut add)?;
    }
    selection.lists.push(ids);
    Ok(Some(selection))
}

/// A flat array with `width` entries for each of `counts`, padded with -1 or `None`.
pub fn ids_array<'py>(
    py: Python<'py>,
    ids: Ids,
    counts: &[usize],
    width: usize,
) -> PyResult<Object<'py>> {
    Ok(match ids {
        Ids::Ints(ids) => PyArray1::from_slice(py, &padded(ids, counts, width, || -1)).into_any(),
        Ids::Texts(ids) => {
            let ids = ids.iter().map(|id| PyString::new(py, id).into_any().unbind()).collect();
            padded(ids, counts, width, || py.None()).into_pyarray(py).into_any()
        }
    })
}

fn padded<T>(values: Vec<T>, counts: &[usize], width: usize, padding: impl Fn() -> T) -> Vec<T> {
    if values.len() == counts.len() * width {
        return values;
    }
    let (mut values, mut rows) = (values.into_iter(), Vec::with_capacity(counts.len() * width));
    for &count in counts {
        rows.extend(values.by_ref().take(count));
        rows.resize_with(rows.len() + width - count, &padding);
    }
    rows
}
