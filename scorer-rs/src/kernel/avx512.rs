//! AVX-512 with VNNI: AMD since Zen 4, Intel servers since Cascade Lake.
//!
//! Safety: an `Avx512` comes only from `detect`, so every intrinsic here is supported. Those
//! that touch memory get their pointer from a slice cut to the length that they touch.

use super::{Kernel, Simd};
use std::arch::x86_64::*;

#[derive(Clone, Copy)]
struct Avx512;

pub fn detect() -> Option<&'static dyn Kernel> {
    let supported = is_x86_feature_detected!("avx512vnni")
        && is_x86_feature_detected!("avx512bw")
        && is_x86_feature_detected!("avx512dq")
        && is_x86_feature_detected!("avx512vl");
    supported.then_some(&Avx512)
}

impl Simd for Avx512 {
    const NAME: &'static str = "avx512";
    const LANES: usize = 16;
    const ROOMY: bool = true;

    type Ints = __m512i;
    type Floats = __m512;

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512vnni,avx512bw,avx512dq,avx512vl,popcnt")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        unsafe { enabled(work) }
    }

    #[inline(always)]
    fn prefetch(self, address: *const u8) {
        unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
    }

    #[inline(always)]
    fn splat_int(self, value: i32) -> __m512i {
        unsafe { _mm512_set1_epi32(value) }
    }

    #[inline(always)]
    fn load_codes(self, rows: &[[u8; 4]]) -> __m512i {
        unsafe { _mm512_loadu_si512(rows[..16].as_ptr().cast()) }
    }

    #[inline(always)]
    fn load_field(self, rows: &[[u8; 4]], shift: u32, mask: u8) -> __m512i {
        unsafe {
            let shifted = _mm512_srl_epi32(self.load_codes(rows), _mm_cvtsi32_si128(shift as i32));
            _mm512_and_si512(shifted, _mm512_set1_epi8(mask as i8))
        }
    }

    #[inline(always)]
    fn multiply_add(self, sums: __m512i, codes: __m512i, word: __m512i) -> __m512i {
        unsafe { _mm512_dpbusd_epi32(sums, codes, word) }
    }

    #[inline(always)]
    fn to_floats(self, sums: __m512i) -> __m512 {
        unsafe { _mm512_cvtepi32_ps(sums) }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> __m512 {
        unsafe { _mm512_set1_ps(value) }
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> __m512 {
        unsafe { _mm512_loadu_ps(values[..16].as_ptr()) }
    }

    #[inline(always)]
    fn load_short(self, values: &[f32]) -> __m512 {
        // Lanes outside the mask are not read.
        let mask = (1u32 << values.len().min(16)) - 1;
        unsafe { _mm512_maskz_loadu_ps(mask as u16, values.as_ptr()) }
    }

    #[inline(always)]
    fn store(self, vector: __m512, values: &mut [f32]) {
        unsafe { _mm512_storeu_ps(values[..16].as_mut_ptr(), vector) }
    }

    #[inline(always)]
    fn fma(self, a: __m512, b: __m512, c: __m512) -> __m512 {
        unsafe { _mm512_fmadd_ps(a, b, c) }
    }

    #[inline(always)]
    fn max(self, a: __m512, b: __m512) -> __m512 {
        unsafe { _mm512_max_ps(a, b) }
    }

    #[inline(always)]
    fn at_least(self, a: __m512, b: __m512) -> u64 {
        unsafe { _mm512_cmp_ps_mask::<_CMP_GE_OQ>(a, b).into() }
    }

    #[inline(always)]
    fn totals(self, [a, b, c, d]: [__m512; 4]) -> [f32; 4] {
        unsafe {
            let ab = _mm512_add_ps(_mm512_unpacklo_ps(a, b), _mm512_unpackhi_ps(a, b));
            let cd = _mm512_add_ps(_mm512_unpacklo_ps(c, d), _mm512_unpackhi_ps(c, d));
            let (low, high) =
                (_mm512_shuffle_ps::<0x44>(ab, cd), _mm512_shuffle_ps::<0xEE>(ab, cd));
            let all = _mm512_add_ps(low, high);
            let half = _mm256_add_ps(_mm512_castps512_ps256(all), _mm512_extractf32x8_ps::<1>(all));
            bytemuck::cast(_mm_add_ps(
                _mm256_castps256_ps128(half),
                _mm256_extractf128_ps::<1>(half),
            ))
        }
    }
}
