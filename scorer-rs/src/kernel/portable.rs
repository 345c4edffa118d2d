//! Plain arrays, for any CPU; the compiler vectorises what it can.

use super::Simd;
use std::array::from_fn;

#[derive(Clone, Copy)]
pub struct Portable;

impl Simd for Portable {
    const NAME: &'static str = "portable";
    const LANES: usize = 4;
    const ROOMY: bool = false;

    type Ints = [i32; 4];
    type Floats = [f32; 4];

    #[inline(always)]
    fn enter<R>(self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline(always)]
    fn splat_int(self, value: i32) -> [i32; 4] {
        [value; 4]
    }

    #[inline(always)]
    fn load_codes(self, rows: &[[u8; 4]]) -> [i32; 4] {
        from_fn(|i| i32::from_ne_bytes(rows[i]))
    }

    #[inline(always)]
    fn load_field(self, rows: &[[u8; 4]], shift: u32, mask: u8) -> [i32; 4] {
        from_fn(|i| i32::from_ne_bytes(rows[i].map(|byte| byte >> shift & mask)))
    }

    #[inline(always)]
    fn multiply_add(self, sums: [i32; 4], codes: [i32; 4], word: [i32; 4]) -> [i32; 4] {
        let product = |i: usize, byte: u32| {
            i32::from((codes[i] >> (8 * byte)) as u8) * i32::from((word[i] >> (8 * byte)) as i8)
        };
        from_fn(|i| sums[i] + product(i, 0) + product(i, 1) + product(i, 2) + product(i, 3))
    }

    #[inline(always)]
    fn to_floats(self, sums: [i32; 4]) -> [f32; 4] {
        sums.map(|sum| sum as f32)
    }

    #[inline(always)]
    fn splat(self, value: f32) -> [f32; 4] {
        [value; 4]
    }

    #[inline(always)]
    fn load(self, values: &[f32]) -> [f32; 4] {
        from_fn(|i| values[i])
    }

    #[inline(always)]
    fn store(self, vector: [f32; 4], values: &mut [f32]) {
        values[..4].copy_from_slice(&vector);
    }

    #[inline(always)]
    fn fma(self, a: [f32; 4], b: [f32; 4], c: [f32; 4]) -> [f32; 4] {
        from_fn(|i| a[i] * b[i] + c[i])
    }

    #[inline(always)]
    fn max(self, a: [f32; 4], b: [f32; 4]) -> [f32; 4] {
        from_fn(|i| a[i].max(b[i]))
    }

    #[inline(always)]
    fn at_least(self, a: [f32; 4], b: [f32; 4]) -> u64 {
        (0..4).map(|i| u64::from(a[i] >= b[i]) << i).sum()
    }

    #[inline(always)]
    fn totals(self, vectors: [[f32; 4]; 4]) -> [f32; 4] {
        vectors.map(|[a, b, c, d]| (a + c) + (b + d))
    }
}
