//! Storage for one large block a group: mapped for the groups it began with, allocated after.

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};
use memmap2::MmapMut;
use std::io;
use std::marker::PhantomData;
use std::ops::Range;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

pub struct Column<T> {
    /// Bytes in a block, a whole number of cache lines.
    stride: usize,
    /// A private mapping: a page of a file is shared among processes until one writes to it.
    mapped: MmapMut,
    mapped_blocks: usize,
    added: Vec<Vec<CacheLine>>,
    values: PhantomData<T>,
}

impl<T: Pod> Column<T> {
    /// Blocks of `length` values each, over all of `mapped`.
    pub fn over(mapped: MmapMut, length: usize) -> Self {
        let stride = length * size_of::<T>();
        let mapped_blocks = mapped.len().checked_div(stride).unwrap_or(0);
        Self { stride, mapped, mapped_blocks, added: Vec::new(), values: PhantomData }
    }

    pub fn zeroed(blocks: usize, length: usize) -> io::Result<Self> {
        let mapped = MmapMut::map_anon(blocks * length * size_of::<T>())?;
        // Only a hint, which a kernel without huge pages refuses.
        #[cfg(target_os = "linux")]
        let _ = mapped.advise(memmap2::Advice::HugePage);
        Ok(Self::over(mapped, length))
    }

    #[inline(always)]
    pub fn block(&self, group: usize) -> &[T] {
        match group.checked_sub(self.mapped_blocks) {
            None => cast_slice(&self.mapped[group * self.stride..][..self.stride]),
            Some(added) => cast_slice(&self.added[added]),
        }
    }

    /// As many of the `blocks` as lie together with the first.
    #[inline(always)]
    pub fn run(&self, mut blocks: Range<usize>) -> &[T] {
        self.take_run(&mut blocks).0
    }

    /// Takes those off the range, and also returns their number.
    #[inline(always)]
    pub fn take_run(&self, blocks: &mut Range<usize>) -> (&[T], usize) {
        let (values, count) = if blocks.end <= self.mapped_blocks {
            let bytes = blocks.start * self.stride..blocks.end * self.stride;
            (cast_slice(&self.mapped[bytes]), blocks.len())
        } else {
            (self.block(blocks.start), 1)
        };
        blocks.start += count;
        (values, count)
    }

    /// Adds blocks up to `group` if there are too few.
    pub fn block_mut(&mut self, group: usize) -> &mut [T] {
        let Some(added) = group.checked_sub(self.mapped_blocks) else {
            return cast_slice_mut(&mut self.mapped[group * self.stride..][..self.stride]);
        };
        while self.added.len() <= added {
            self.added.push(vec![CacheLine::zeroed(); self.stride / size_of::<CacheLine>()]);
        }
        cast_slice_mut(&mut self.added[added])
    }
}
