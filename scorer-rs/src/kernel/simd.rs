//! The vector interface: all that a new CPU has to provide.

/// A value of this type is proof that the CPU has its instructions, so the methods are safe.
///
/// They are fast only when inlined into [`Simd::enter`].
pub trait Simd: Copy + Send + Sync + 'static {
    const NAME: &'static str;
    /// 32-bit lanes in a vector.
    const LANES: usize;
    /// Whether there are registers for sixteen sums besides their operands, or only for eight.
    const ROOMY: bool;
    /// Whether [`Simd::multiply_add`] keeps a lane as two wrapping 16-bit halves.
    const NARROW: bool = false;

    type Ints: Copy;
    type Floats: Copy;

    /// Runs `work` with this CPU's instructions enabled.
    fn enter<R>(self, work: impl FnOnce() -> R) -> R;

    /// Hints that the cache line at `address`, which may be any address, will be read soon.
    #[inline(always)]
    fn prefetch(self, _address: *const u8) {}

    /// The lane value that cancels the stored codes' offset of 128 over these words.
    fn start(words: &[[i8; 4]]) -> i32 {
        -128 * words.as_flattened().iter().map(|&code| i32::from(code)).sum::<i32>()
    }

    fn splat_int(self, value: i32) -> Self::Ints;
    /// The first `LANES` rows.
    fn load_codes(self, rows: &[[u8; 4]]) -> Self::Ints;
    /// Of each byte of the first `LANES` rows, `byte >> shift & mask`. No bit of `mask << shift`
    /// lies beyond the byte.
    fn load_field(self, rows: &[[u8; 4]], shift: u32, mask: u8) -> Self::Ints;
    /// Adds to each lane the products of its four codes with the four signed bytes of `word`.
    fn multiply_add(self, sums: Self::Ints, codes: Self::Ints, word: Self::Ints) -> Self::Ints;
    fn to_floats(self, sums: Self::Ints) -> Self::Floats;

    fn splat(self, value: f32) -> Self::Floats;
    /// The first `LANES` values.
    fn load(self, values: &[f32]) -> Self::Floats;
    fn store(self, vector: Self::Floats, values: &mut [f32]);
    /// `a * b + c`.
    fn fma(self, a: Self::Floats, b: Self::Floats, c: Self::Floats) -> Self::Floats;
    /// The greater of each pair of lanes, none of which is NaN.
    fn max(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// A bit for each lane where `a >= b`.
    fn at_least(self, a: Self::Floats, b: Self::Floats) -> u64;
    /// The sum of each vector's lanes, added in the same order for all four.
    fn totals(self, vectors: [Self::Floats; 4]) -> [f32; 4];

    /// Fewer than `LANES` values, followed by zeros.
    #[inline(always)]
    fn load_short(self, values: &[f32]) -> Self::Floats {
        let padded: [f32; 16] = std::array::from_fn(|i| values.get(i).copied().unwrap_or(0.0));
        self.load(&padded)
    }
}
