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

/// In float32, for uses where the last bits do not matter.
#[inline(always)]
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    let ((a, a_rest), (b, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a.iter().zip(b) {
        sums = std::array::from_fn(|i| sums[i] + a[i] * b[i]);
    }
    sums.into_iter().chain(a_rest.iter().zip(b_rest).map(|(a, b)| a * b)).sum()
}

/// Of one or more rows.
pub fn mean<'a>(rows: impl ExactSizeIterator<Item = &'a [f32]>, dims: usize) -> Vec<f32> {
    let (count, mut sums) = (rows.len() as f64, vec![0.0; dims]);
    for row in rows {
        sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += f64::from(value));
    }
    sums.into_iter().map(|sum| (sum / count) as f32).collect()
}
