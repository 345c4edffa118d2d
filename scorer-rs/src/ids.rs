//! Ids, which are all integers or all text, and the table that finds an id's slot.

use crate::error::{Result, require};
use compact_str::CompactString;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use std::fmt;
use std::hash::BuildHasher;

/// Text sorts by code point, as it does in Python.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Id<'a> {
    Int(i64),
    Text(&'a str),
}

impl fmt::Display for Id<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Int(id) => write!(formatter, "{id}"),
            Self::Text(id) => write!(formatter, "{id:?}"),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Ids {
    Ints(Vec<i64>),
    Texts(Vec<CompactString>),
}

impl Ids {
    pub const NONE: Self = Self::Ints(Vec::new());

    pub fn len(&self) -> usize {
        match self {
            Self::Ints(ids) => ids.len(),
            Self::Texts(ids) => ids.len(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline(always)]
    pub fn get(&self, at: usize) -> Id<'_> {
        match self {
            Self::Ints(ids) => Id::Int(ids[at]),
            Self::Texts(ids) => Id::Text(&ids[at]),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Id<'_>> {
        (0..self.len()).map(|at| self.get(at))
    }

    /// The ids at these positions.
    pub fn pick(&self, positions: impl Iterator<Item = usize>) -> Self {
        match self {
            Self::Ints(ids) => Self::Ints(positions.map(|at| ids[at]).collect()),
            Self::Texts(ids) => Self::Texts(positions.map(|at| ids[at].clone()).collect()),
        }
    }

    pub fn set(&mut self, at: usize, id: Id) {
        match (self, id) {
            (Self::Ints(ids), Id::Int(id)) => ids[at] = id,
            (Self::Texts(ids), Id::Text(id)) => ids[at] = id.into(),
            _ => unreachable!("kinds are checked before anything is written"),
        }
    }

    /// Grows with blank ids.
    pub fn resize(&mut self, len: usize) {
        match self {
            Self::Ints(ids) => ids.resize(len, 0),
            Self::Texts(ids) => ids.resize(len, CompactString::default()),
        }
    }

    /// Refuses ids of the other kind: they would match nothing, and so exclude nothing, in silence.
    pub fn check_kind(&self, given: &Self) -> Result<()> {
        let kind = |ids: &Self| if matches!(ids, Self::Ints(_)) { "integers" } else { "strings" };
        require!(
            self.is_empty() || given.is_empty() || kind(self) == kind(given),
            "the index's ids are {}, but got {} such as {}",
            kind(self),
            kind(given),
            given.get(0)
        );
        Ok(())
    }

    pub fn check_distinct(&self) -> Result<()> {
        let mut seen = Positions::with_capacity(self.len());
        for (at, id) in self.iter().enumerate() {
            let first = seen.insert(self, at).unwrap_or(at);
            require!(first == at, "row {at} repeats the id {id} of row {first}");
        }
        Ok(())
    }
}

/// A hash table of positions in an [`Ids`], which holds the keys.
pub struct Positions {
    table: HashTable<u32>,
    hasher: RandomState,
}

impl Positions {
    pub fn with_capacity(capacity: usize) -> Self {
        Self { table: HashTable::with_capacity(capacity), hasher: RandomState::default() }
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    #[inline(always)]
    pub fn find(&self, ids: &Ids, id: Id) -> Option<usize> {
        let found = self.table.find(hash(&self.hasher, id), |&at| ids.get(at as usize) == id);
        found.map(|&at| at as usize)
    }

    /// Enters the id at `at`, unless it is there already: then returns where.
    pub fn insert(&mut self, ids: &Ids, at: usize) -> Option<usize> {
        let rehash = |&at: &u32| hash(&self.hasher, ids.get(at as usize));
        let same = |&other: &u32| ids.get(other as usize) == ids.get(at);
        let entry = self.table.entry(rehash(&(at as u32)), same, rehash).or_insert(at as u32);
        Some(*entry.get() as usize).filter(|&first| first != at)
    }

    pub fn remove(&mut self, ids: &Ids, id: Id) -> Option<usize> {
        let entry = self.table.find_entry(hash(&self.hasher, id), |&at| ids.get(at as usize) == id);
        entry.ok().map(|entry| entry.remove().0 as usize)
    }
}

#[inline(always)]
fn hash(hasher: &RandomState, id: Id) -> u64 {
    match id {
        Id::Int(id) => hasher.hash_one(id),
        Id::Text(id) => hasher.hash_one(id),
    }
}
