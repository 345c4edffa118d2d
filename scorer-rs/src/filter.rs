//! Turns `exclude` and `allow` into one bit a slot.

use crate::bits::Bits;
use crate::error::Result;
use crate::ids::Ids;
use crate::index::Index;
use crate::kernel::GROUP;
use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};

/// One filter may serve a few indexes in turn.
const REMEMBERED_LAYOUTS: usize = 4;

/// A set of ids that remembers their slots.
pub struct Filter {
    ids: Ids,
    /// Most recently used last.
    resolved: Mutex<Vec<(u64, Arc<[Bits]>)>>,
}

impl Filter {
    pub fn new(ids: Ids) -> Self {
        Self { ids, resolved: Mutex::default() }
    }

    fn slots(&self, index: &Index) -> Result<Arc<[Bits]>> {
        let mut resolved = self.resolved.lock().unwrap_or_else(PoisonError::into_inner);
        let slots = match resolved.iter().position(|(layout, _)| *layout == index.layout) {
            Some(at) => resolved.remove(at).1,
            None => {
                let mut slots = vec![Bits::NONE; index.groups.len()];
                mark(index, &self.ids, &mut slots, Bits::insert)?;
                slots.into()
            }
        };
        if resolved.len() == REMEMBERED_LAYOUTS {
            resolved.remove(0);
        }
        resolved.push((index.layout, slots.clone()));
        Ok(slots)
    }
}

/// The union of some lists and some filters.
#[derive(Default)]
pub struct Selection {
    pub lists: Vec<Ids>,
    pub filters: Vec<Arc<Filter>>,
}

/// Which rows a query may return.
#[derive(Default)]
pub struct Rule {
    pub exclude: Option<Selection>,
    pub allow: Option<Selection>,
}

impl Rule {
    /// Those of the `eligible` slots that pass.
    pub fn apply<'a>(&self, index: &Index, eligible: &'a [Bits]) -> Result<Cow<'a, [Bits]>> {
        let mut eligible = Cow::Borrowed(eligible);
        if let Some(allow) = &self.allow {
            let mut allowed = vec![Bits::NONE; eligible.len()];
            allow.fold_into(index, &mut allowed, Bits::insert, Bits::or)?;
            merge(&mut allowed, &eligible, Bits::and);
            eligible = Cow::Owned(allowed);
        }
        if let Some(exclude) = &self.exclude {
            exclude.fold_into(index, eligible.to_mut(), Bits::remove, Bits::without)?;
        }
        Ok(eligible)
    }
}

impl Selection {
    fn fold_into(
        &self,
        index: &Index,
        slots: &mut [Bits],
        one: impl Fn(&mut Bits, usize),
        many: impl Fn(Bits, Bits) -> Bits,
    ) -> Result<()> {
        for filter in &self.filters {
            merge(slots, &filter.slots(index)?, &many);
        }
        self.lists.iter().try_for_each(|ids| mark(index, ids, slots, &one))
    }
}

fn merge(slots: &mut [Bits], others: &[Bits], combine: impl Fn(Bits, Bits) -> Bits) {
    for (bits, &other) in slots.iter_mut().zip(others) {
        *bits = combine(*bits, other);
    }
}

fn mark(
    index: &Index,
    ids: &Ids,
    slots: &mut [Bits],
    set: impl Fn(&mut Bits, usize),
) -> Result<()> {
    index.ids.check_kind(ids)?;
    for slot in ids.iter().filter_map(|id| index.slot(id)) {
        set(&mut slots[slot / GROUP], slot % GROUP);
    }
    Ok(())
}
