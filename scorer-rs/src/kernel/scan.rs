//! The int8 scan: a group's codes times a few queries' codes.

use super::{AHEAD, CHUNK, GROUP, Probe, Quad, Sheet, Simd, TILE};

/// Vectors of rows that are multiplied at once.
const STRIP: usize = 4;

/// How many quads a kernel adds up before it has to widen its sums.
pub const fn chunk<S: Simd>() -> usize {
    if S::NARROW { CHUNK } else { usize::MAX }
}

pub fn scan<S: Simd>(s: S, codes: &[Quad], probes: &[Probe], sheets: &mut [Sheet]) {
    let mut done = 0;
    while done < probes.len() {
        let (probes, sheets) = (&probes[done..], &mut sheets[done..]);
        done += match probes.len() {
            4.. if S::ROOMY => pass::<S, 4>(s, codes, probes, sheets),
            3 if S::ROOMY => pass::<S, 3>(s, codes, probes, sheets),
            2.. => pass::<S, 2>(s, codes, probes, sheets),
            _ => pass::<S, 1>(s, codes, probes, sheets),
        };
    }
}

/// Scans for the first `Q` probes, and returns `Q`.
fn pass<S: Simd, const Q: usize>(
    s: S,
    codes: &[Quad],

    probes: &[Probe],
    sheets: &mut [Sheet],
) -> usize {
    let probes: &[Probe; Q] = probes.first_chunk().expect("Q probes");
    let sheets: &mut [Sheet; Q] = sheets.first_chunk_mut().expect("a sheet for each probe");
    let quads = codes.len() / (GROUP / TILE);
    s.enter(
        #[inline(always)]
        || {
            let mut all = [0; Q];
            for tile in 0..GROUP / TILE {
                let codes = &codes[tile * quads..][..quads];
                let mut hits = [0; Q];
                for first in (0..TILE).step_by(STRIP * S::LANES) {
                    let highs = strip(s, codes, first, probes);
                    for q in 0..Q {
                        for (v, &high) in highs[q].iter().enumerate() {
                            let row = first + v * S::LANES;
                            s.store(high, &mut sheets[q].highs[tile * TILE + row..]);
                            hits[q] |= s.at_least(high, s.splat(probes[q].floor)) << row;
                        }
                    }
                }
                for q in 0..Q {
                    sheets[q].hits.0[tile] = hits[q];
                    all[q] |= hits[q];
                }
            }
            for q in 0..Q {
                sheets[q].has_hits = all[q] != 0;
            }
        },
    );
    Q
}

/// The upper bounds of `STRIP` vectors of a tile's rows, starting at row `first`.
#[inline(always)]
fn strip<S: Simd, const Q: usize>(
    s: S,
    tile: &[Quad],
    first: usize,
    probes: &[Probe; Q],
) -> [[S::Floats; STRIP]; Q] {
    let mut highs = [[s.splat(0.0); STRIP]; Q];
    for q in 0..Q {
        highs[q] = [s.splat(probes[q].offset); STRIP];
    }
    for number in 0..if S::NARROW { tile.len().div_ceil(CHUNK) } else { 1 } {
        let quads = &tile[number * CHUNK..];
        let quads = &quads[..quads.len().min(chunk::<S>())];
        let mut sums = [[s.splat_int(0); STRIP]; Q];
        let mut words: [&[[i8; 4]]; Q] = [&[]; Q];
        for q in 0..Q {
            sums[q] = [s.splat_int(probes[q].starts[number]); STRIP];
            words[q] = &probes[q].words[number * CHUNK..][..quads.len()];
        }
        for at in 0..quads.len() {
            let mut codes = [s.splat_int(0); STRIP];
            for v in 0..STRIP {
                codes[v] = s.load_codes(&quads[at][first + v * S::LANES..]);
            }
            if Q == 1 && probes[0].from_memory {
                for line in quads[at][first..][..STRIP * S::LANES].chunks(16) {
                    s.prefetch(line.as_ptr().cast::<u8>().wrapping_add(AHEAD));
                }
            }
            for q in 0..Q {
                let word = s.splat_int(bytemuck::cast(words[q][at]));
                for v in 0..STRIP {
                    sums[q][v] = s.multiply_add(sums[q][v], codes[v], word);
                }
            }
        }
        for q in 0..Q {
            for v in 0..STRIP {
                highs[q][v] = s.fma(s.to_floats(sums[q][v]), s.splat(probes[q].unit), highs[q][v]);
            }
        }
    }
    highs
}
