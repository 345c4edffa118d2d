//! Prints one x86 core's limits as JSON: reading memory in GB/s, and int8 products in GMAC/s.

use std::arch::x86_64::*;
use std::hint::black_box;
use std::time::Instant;

/// The best of a few runs, in billions of `units` a second.
fn rate(units: usize, mut run: impl FnMut()) -> f64 {
    let mut time = || {
        let start = Instant::now();
        run();
        start.elapsed().as_secs_f64()
    };
    units as f64 / (0..5).map(|_| time()).fold(f64::MAX, f64::min) / 1e9
}

/// Reads a word of each cache line, in several streams at once.
fn bandwidth(words: &[u64], streams: usize) -> f64 {
    let part = words.len() / streams;
    rate(size_of_val(words), || {
        let line = |at: usize| (0..streams).fold(0, |all, stream| all ^ words[stream * part + at]);
        black_box((0..part).step_by(8).fold(0, |all, at| all ^ line(at)));
    })
}

const STEPS: usize = 2_000_000;
const SUMS: usize = 12;

#[cfg(target_feature = "avx512vnni")]
fn vnni() -> f64 {
    rate(STEPS * SUMS * 64, || unsafe {
        let mut sums = black_box([_mm512_setzero_si512(); SUMS]);
        let (a, b) = black_box((_mm512_set1_epi8(3), _mm512_set1_epi8(5)));
        for _ in 0..STEPS {
            sums = sums.map(|sum| _mm512_dpbusd_epi32(sum, a, b));
        }
        black_box(sums);
    })
}

#[cfg(not(target_feature = "avx512vnni"))]
fn vnni() -> f64 {
    0.0
}

fn avx2() -> f64 {
    rate(STEPS * SUMS * 32, || unsafe {
        let mut sums = black_box([_mm256_set1_epi8(3); SUMS]);
        let b = black_box(_mm256_set1_epi8(5));
        for _ in 0..STEPS {
            sums = sums.map(|sum| _mm256_maddubs_epi16(sum, b));
        }
        black_box(sums);
    })
}

fn main() {
    // As many bytes as the codes of a million rows of 64 dimensions.
    let words = black_box(vec![1_u64; 8_000_000]);
    let memory =
        [1, 2, 4, 8].map(|streams| bandwidth(&words, streams)).into_iter().fold(0.0, f64::max);
    println!(r#"{{"memory": {memory}, "avx512": {}, "avx2": {}}}"#, vnni(), avx2());
}
