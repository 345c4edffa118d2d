//! NEON with the dot-product extension: Apple silicon, Graviton 2 and later, Cortex-A55 and later.
//!
//! Safety: a `Neon` comes only from `detect`, so every instruction here is supported. Those that
//! touch memory get their pointer from a slice cut to the length that they touch.

use super::{Kernel, Simd};
use std::arch::aarch64::*;
use std::arch::{asm, is_aarch64_feature_detected};

#[derive(Clone, Copy)]
struct Neon;

pub fn detect() -> Option<&'static dyn Kernel> {
    is_aarch64_feature_detected!("dotprod").then_some(&Neon)
}

/// `vdotq_s32`, which is not stable yet.
#[inline]
#[target_feature(enable = "dotprod")]
fn signed_dot(mut sums: int32x4_t, a: int32x4_t, b: int32x4_t) -> int32x4_t {
    unsafe {
        asm!(
            "sdot {0:v}.4s, {1:v}.16b, {2:v}.16b",
            inout(vreg) sums, in(vreg) a, in(vreg) b,
            options(pure, nomem, nostack),
        );
    }
    sums
}

impl Simd for Neon {
    const NAME: &'static str = "neon";
    const LANES: usize = 4;
    const ROOMY: bool = true;

    type Ints = int32x4_t;
    type Floats = float32x4_t;

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "dotprod")]
        fn enabled<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        unsafe { enabled(work) }
    }

    /// `load_codes` has taken the offset off already.
    fn start(_words: &[[i8; 4]]) -> i32 {
        0
    }

    #[inline(always)]
    fn splat_int(self, value: i32) -> int32x4_t {
        unsafe { vdupq_n_s32(value) }
    }

    #[inline(always)]
    fn load_codes(self, rows: &[[u8; 4]]) -> int32x4_t {
        unsafe {
            vreinterpretq_s32_u8(veorq_u8(vld1q_u8(rows[..4].as_ptr().cast()), vdupq_n_u8(128)))
        }
    }

    #[inline(always)]
    fn load_field(self, rows: &[[u8; 4]], shift: u32, mask: u8) -> int32x4_t {
        unsafe {
            let shifted = vshlq_u8(vld1q_u8(rows[..4].as_ptr().cast()), vdupq_n_s8(-(shift as i8)));
            vreinterpretq_s32_u8(vandq_u8(shifted, vdupq_n_u8(mask)))
        }
    }

    #[inline(always)]
    fn multiply_add(self, sums: int32x4_t, codes: int32x4_t, word: int32x4_t) -> int32x4_t {
        unsafe { signed_dot(sums, codes, word) }
    }

    #[inline(always)]
    fn to_floats(self, sums: int32x4_t) -> float32x4_t {
        unsafe { vcvtq_f32_s32(sums) }
    }

    #[inline(always)]
    fn splat(self, value: f32) -> float32x4_t {
        unsafe { vdupq_n_f32(value) }
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> float32x4_t {
        unsafe { vld1q_f32(values[..4].as_ptr()) }
    }

    #[inline(always)]
    fn store(self, vector: float32x4_t, values: &mut [f32]) {
        unsafe { vst1q_f32(values[..4].as_mut_ptr(), vector) }
    }

    #[inline(always)]
    fn fma(self, a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t {
        unsafe { vfmaq_f32(c, a, b) }
    }

    #[inline(always)]
    fn max(self, a: float32x4_t, b: float32x4_t) -> float32x4_t {
        unsafe { vmaxq_f32(a, b) }
    }

    #[inline(always)]
    fn at_least(self, a: float32x4_t, b: float32x4_t) -> u64 {
        unsafe { vaddvq_u32(vandq_u32(vcgeq_f32(a, b), vld1q_u32([1, 2, 4, 8].as_ptr()))).into() }
    }

    #[inline(always)]
    fn totals(self, [a, b, c, d]: [float32x4_t; 4]) -> [f32; 4] {
        let mut totals = [0.0; 4];
        self.store(unsafe { vpaddq_f32(vpaddq_f32(a, b), vpaddq_f32(c, d)) }, &mut totals);
        totals
    }
}
