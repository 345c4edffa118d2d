//! Arithmetic on one vector, in forms that the compiler vectorises.

/// In float64, where no float32's square overflows or underflows. Not finite if a value is not.
#[inline(always)]
pub fn norm(vector: &[f32]) -> f64 {
    let (eights, rest) = vector.as_chunks::<8>();
    let mut sums = [0.0; 8];
    for eight in eights {
        for (sum, &value) in sums.iter_mut().zip(eight) {
            *sum += f64::from(value).powi(2);
        }
    }
    let rest: f64 = rest.iter().map(|&value| f64::from(value).powi(2)).sum();
    let [a, b, c, d, e, f, g, h] = sums;
    (((a + e) + (c + g)) + ((b + f) + (d + h)) + rest).sqrt()
}

/// Multiplies in float64, where the inverse of any norm fits.
#[inline(always)]
pub fn scale(vector: &mut [f32], factor: f64) {
    vector.iter_mut().for_each(|value| *value = (f64::from(*value) * factor) as f32);
}

/// The integer nearest to a value within ±127.5, and what is left over.
#[inline(always)]
pub fn round(value: f32) -> (i8, f32) {
    // Adding 1.5 * 2²³ leaves the rounded value in the low bits.
    const SHIFT: f32 = 12_582_912.0;
    let shifted = value + SHIFT;
    (shifted.to_bits() as i8, value - (shifted - SHIFT))
}
