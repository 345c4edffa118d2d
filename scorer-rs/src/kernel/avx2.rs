//! AVX2 with FMA. Sums stay in 16 bits for a whole chunk, which halves the multiplications.
//!
//! Safety: an `Avx2` comes only from `detect`, so every intrinsic here is supported. Those that
//! touch memory get their pointer from a slice cut to the length that they touch.

use super::{Kernel, Simd};
use std::arch::x86_64::*;

#[derive(Clone, Copy)]
struct Avx2;

pub fn detect() -> Option<&'static dyn Kernel> {
    (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(&Avx2)
}

impl Simd for Avx2 {
    const NAME: &'static str = "avx2";
    const LANES: usize = 8;
    const ROOMY: bool = false;
    const NARROW: bool = true;

    type Ints = __m256i;
    type Floats = __m256;

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx2,fma,popcnt")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }

    fn start(words: &[[i8; 4]]) -> i32 {
        let half = |at: usize| {
            let sum: i16 = words.iter().map(|w| i16::from(w[at]) + i16::from(w[at + 1])).sum();
            sum.wrapping_mul(-128)
        };
        bytemuck::cast([half(0), half(2)])
    }

    #[inline(always)]
    fn splat_int(self, value: i32) -> __m256i {
        unsafe { _mm256_set1_epi32(value) }
    }

    #[inline(always)]
    fn load_codes(self, rows: &[[u8; 4]]) -> __m256i {
        unsafe { _mm256_loadu_si256(rows[..8].as_ptr().cast()) }
    }

    #[inline(always)]
    fn load_field(self, rows: &[[u8; 4]], shift: u32, mask: u8) -> __m256i {
        unsafe {
            let shifted = _mm256_srl_epi32(self.load_codes(rows), _mm_cvtsi32_si128(shift as i32));
            _mm256_and_si256(shifted, _mm256_set1_epi8(mask as i8))
        }
    }

    #[inline(always)]
    fn multiply_add(self, sums: __m256i, codes: __m256i, word: __m256i) -> __m256i {
        unsafe { _mm256_add_epi16(sums, _mm256_maddubs_epi16(codes, word)) }
    }

    #[inline(always)]
    fn to_floats(self, sums: __m256i) -> __m256 {
        unsafe { _mm256_cvtepi32_ps(_mm256_madd_epi16(sums, _mm256_set1_epi16(1))) }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> __m256 {
        unsafe { _mm256_set1_ps(value) }
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> __m256 {
        unsafe { _mm256_loadu_ps(values[..8].as_ptr()) }
    }

    #[inline(always)]
    fn load_short(self, values: &[f32]) -> __m256 {
        // Lanes outside the mask are not read.
        unsafe {
            let lanes = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
            let mask = _mm256_cmpgt_epi32(_mm256_set1_epi32(values.len().min(8) as i32), lanes);
            _mm256_maskload_ps(values.as_ptr(), mask)
        }
    }

    #[inline(always)]
    fn store(self, vector: __m256, values: &mut [f32]) {
        unsafe { _mm256_storeu_ps(values[..8].as_mut_ptr(), vector) }
    }

    #[inline(always)]
    fn fma(self, a: __m256, b: __m256, c: __m256) -> __m256 {
        unsafe { _mm256_fmadd_ps(a, b, c) }
    }

    #[inline(always)]
    fn max(self, a: __m256, b: __m256) -> __m256 {
        unsafe { _mm256_max_ps(a, b) }
    }

    #[inline(always)]
    fn at_least(self, a: __m256, b: __m256) -> u64 {
        unsafe { u64::from(_mm256_movemask_ps(_mm256_cmp_ps::<_CMP_GE_OQ>(a, b)) as u8) }
    }

    #[inline(always)]
    fn totals(self, [a, b, c, d]: [__m256; 4]) -> [f32; 4] {
        unsafe {
            let ab = _mm256_add_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            let cd = _mm256_add_ps(_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
            let (low, high) =
                (_mm256_shuffle_ps::<0x44>(ab, cd), _mm256_shuffle_ps::<0xEE>(ab, cd));
            let all = _mm256_add_ps(low, high);
            bytemuck::cast(_mm_add_ps(_mm256_castps256_ps128(all), _mm256_extractf128_ps::<1>(all)))
        }
    }
}
