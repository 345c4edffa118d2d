//! The index file: a header, nine sections, and a CRC-32 of all that.
//!
//! Rows and codes come first, on cache-line boundaries, and are used where they are mapped.

use crate::bits::Bits;
use crate::codes::Summary;
use crate::column::Column;
use crate::error::{Error, Result, require};
use crate::ids::{Ids, Positions};
use crate::index::{Group, Index, MAX_DIMS, Metric};
use crate::kernel::{GROUP, Quad, quads_in_group};
use crate::sketch::Sketches;
use bytemuck::{Pod, Zeroable, bytes_of, cast_slice, pod_collect_to_vec, pod_read_unaligned};
use memmap2::{MmapMut, MmapOptions};
use std::fs::File;
use std::io::{self, BufWriter, Write};

const MAGIC: [u8; 8] = *b"RECSYSIX";
const VERSION: u32 = 1;
/// Ends each text id; UTF-8 never holds it.
const END_OF_ID: u8 = 0xFF;

const _: () = assert!(cfg!(target_endian = "little"), "index files are little-endian");

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Header {
    magic: [u8; 8],
    version: u32,
    dims: u32,
    groups: u32,
    is_cosine: u16,
    has_text_ids: u16,
    id_bytes: u64,
    /// 0 without sketches.
    sketch_width: u16,
    padding: [u8; 30],
}

impl Header {
    /// Bytes in: rows, codes, the sketches' codes, axes and summaries, centroids, groups, live bits, ids.
    fn sections(&self) -> [usize; 9] {
        let (dims, groups, width) =
            (self.dims as usize, self.groups as usize, self.sketch_width as usize);
        [
            groups * GROUP * dims * size_of::<f32>(),
            groups * quads_in_group(dims) * size_of::<Quad>(),
            groups * quads_in_group(width) * size_of::<Quad>(),
            width.saturating_sub(1) * dims * size_of::<f32>(),
            width.min(1) * groups * size_of::<Summary>(),
            groups * dims * size_of::<f32>(),
            groups * size_of::<Group>(),
            groups * size_of::<Bits>(),
            self.id_bytes as usize,
        ]
    }
}

impl Index {
    pub fn write(&self, file: &File) -> io::Result<()> {
        let ids: Vec<u8> = match &self.ids {
            Ids::Ints(ids) => cast_slice(ids).to_vec(),
            Ids::Texts(ids) => ids.iter().flat_map(|id| id.bytes().chain([END_OF_ID])).collect(),
        };
        let header = Header {
            magic: MAGIC,
            version: VERSION,
            dims: self.dims as u32,
            groups: self.groups.len() as u32,
            is_cosine: (self.metric == Metric::Cosine).into(),
            has_text_ids: matches!(self.ids, Ids::Texts(_)).into(),
            id_bytes: ids.len() as u64,
            sketch_width: self.sketches.as_ref().map_or(0, |sketches| sketches.width as u16),
            padding: [0; 30],
        };
        let mut parts = vec![bytes_of(&header)];
        parts.extend((0..self.groups.len()).map(|group| cast_slice(self.rows.block(group))));
        parts.extend((0..self.groups.len()).map(|group| cast_slice(self.codes.block(group))));
        if let Some(sketches) = &self.sketches {
            parts.extend(
                (0..self.groups.len()).map(|group| cast_slice(sketches.codes.block(group))),
            );
            parts.extend([cast_slice::<_, u8>(&sketches.axes), cast_slice(&sketches.summaries)]);
        }
        parts.extend([
            cast_slice(&self.centroids),
            cast_slice(&self.groups),
            cast_slice(&self.live),
            &*ids,
        ]);
        let mut output = BufWriter::with_capacity(4 << 20, file);
        let mut checksum = crc32fast::Hasher::new();
        for part in parts {
            checksum.update(part);
            output.write_all(part)?;
        }
        output.write_all(&checksum.finalize().to_le_bytes())?;
        output.flush()
    }

    pub fn read(file: &File) -> Result<Self> {
        let bytes = map(file, 0, file.metadata()?.len() as usize)?;
        let header = checked_header(&bytes)?;
        let sizes = header.sections();
        let mut rest = &bytes[size_of::<Header>()..];
        let [_, _, _, axes, summaries, centroids, groups, live, ids] =
            sizes.map(|size| rest.split_off(..size).expect("the file's size was checked"));

        let mapped = |at: usize| {
            map(file, size_of::<Header>() + sizes[..at].iter().sum::<usize>(), sizes[at])
        };

        let (dims, width) = (header.dims as usize, header.sketch_width as usize);
        let metric = if header.is_cosine != 0 { Metric::Cosine } else { Metric::Dot };
        let sketches = Sketches {
            width,
            axes: pod_collect_to_vec(axes),
            codes: Column::over(mapped(2)?, quads_in_group(width)),
            summaries: pod_collect_to_vec(summaries),
        };
        let mut index = Self {
            rows: Column::over(mapped(0)?, GROUP * dims),
            codes: Column::over(mapped(1)?, quads_in_group(dims)),
            sketches: (!axes.is_empty()).then_some(sketches),
            centroids: pod_collect_to_vec(centroids),
            groups: pod_collect_to_vec(groups),
            live: pod_collect_to_vec(live),
            ids: read_ids(ids, header.has_text_ids != 0)?,
            ..Self::new(metric, dims, 0)?
        };
        index.link()?;
        Ok(index)
    }

    /// Rebuilds what the file leaves out. A checksum can be forged, so this trusts no position.
    fn link(&mut self) -> Result<()> {
        require!(
            self.ids.len() == self.groups.len() * GROUP,
            "corrupt: ids and rows differ in number"
        );
        for (at, group) in self.groups.iter().enumerate() {
            let (used, least) = (group.used as usize, group.least as usize);
            require!(used <= GROUP && least < GROUP, "corrupt: group {at} is too large");
            if used < GROUP {
                self.open.push_back(at);
            }
        }
        let slots = self.live_slots();
        self.slots = Positions::with_capacity(slots.len());
        for slot in slots {
            let written = slot % GROUP < self.groups[slot / GROUP].used as usize;
            require!(written, "corrupt: slot {slot} was never written");
            require!(self.slots.insert(&self.ids, slot).is_none(), "corrupt: an id is repeated");
        }
        Ok(())
    }
}

fn checked_header(bytes: &[u8]) -> Result<Header> {
    let length = bytes.len();
    require!(MAGIC.starts_with(&bytes[..length.min(MAGIC.len())]), "not an index file");
    require!(length >= size_of::<Header>(), "cut short at {length} bytes");
    let header: Header = pod_read_unaligned(&bytes[..size_of::<Header>()]);
    let version = header.version;
    require!(version == VERSION, "format version {version}, but this release reads {VERSION}");
    let dims = header.dims as usize;
    require!(dims <= MAX_DIMS && (dims > 0 || header.groups == 0), "corrupt: {dims} dimensions");
    let expected =
        header.sections().into_iter().fold(size_of::<Header>() + 4, usize::saturating_add);
    require!(length == expected, "cut short or corrupt: {length} bytes instead of {expected}");
    let (body, checksum) = bytes.split_at(length - 4);
    require!(crc32fast::hash(body).to_le_bytes() == checksum, "corrupt: wrong checksum");
    Ok(header)
}

fn read_ids(bytes: &[u8], is_text: bool) -> Result<Ids> {
    if !is_text {
        return Ok(Ids::Ints(pod_collect_to_vec(bytes)));
    }
    let texts = bytes.split_inclusive(|&byte| byte == END_OF_ID);
    let ids = texts.map(|id| str::from_utf8(&id[..id.len() - 1]).map(Into::into).ok());
    ids.collect::<Option<_>>()
        .map(Ids::Texts)
        .ok_or_else(|| Error::Input("corrupt: an id is not text".into()))
}

#[expect(unsafe_code)]
fn map(file: &File, offset: usize, length: usize) -> io::Result<MmapMut> {
    // Safety: the file must not be changed in place while it is mapped. Saving never does that:
    // it renames a new file over the old one.
    unsafe { MmapOptions::new().offset(offset as u64).len(length).map_copy(file) }
}
