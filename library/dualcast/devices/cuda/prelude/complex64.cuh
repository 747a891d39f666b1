// The commonest primitives on complex64, in about half the instructions of the general forms.
// Each holds for numbers that are neither tiny nor huge, and leaves those to the general form.
// They test that last, so that the compiler can share the parts that they have in common.
// The polynomials are minimax fits, each within a third of an ulp.
namespace dc {

DC_INLINE float squared_size(complex64 z) { return fma(z.re, z.re, z.im * z.im); }
DC_INLINE float larger_part(complex64 z) { return ::fmaxf(abs(z.re), abs(z.im)); }
DC_INLINE float smaller_part(complex64 z) { return ::fminf(abs(z.re), abs(z.im)); }

DC_INLINE bool is_extreme(complex64 z) {
  return __builtin_expect(!(squared_size(z) > 0x1p-100f && squared_size(z) < 0x1p100f), false);
}

// Keeps the general form out of line, so that it is compiled once and stays out of the cache.
template <class F> __device__ __noinline__ auto rarely(F general) { return general(); }

// a / b for a positive b, from an estimate of 1 / b. The exact remainder corrects it.
DC_INLINE float quotient(float a, float b, float inverse) {
  const float rough = a * inverse;
  return fma(-fma(rough, b, -a), inverse, rough);
}

DC_INLINE float ratio_of_parts(complex64 z) {
  return quotient(smaller_part(z), larger_part(z), ptx::rough_reciprocal(larger_part(z)));
}

DC_INLINE float size_of(complex64 z) {
  const float inverse = ptx::rough_reciprocal_root(squared_size(z));
  const float rough = squared_size(z) * inverse;
  return fma(fma(-rough, rough, squared_size(z)), inverse * 0.5f, rough);
}

DC_INLINE float horner(float, float total) { return total; }
template <class... Rest> DC_INLINE float horner(float x, float total, float next, Rest... rest) {
  return horner(x, fma(total, x, next), rest...);
}

DC_INLINE float abs(complex64 z) {
  const float size = size_of(z);
  return is_extreme(z) ? rarely([=] { return abs<float>(z); }) : size;
}

DC_INLINE complex64 sign(complex64 z) {
  const float size = size_of(z), inverse = ptx::rough_reciprocal_root(squared_size(z));
  const complex64 unit = {quotient(z.re, size, inverse), quotient(z.im, size, inverse)};
  return is_extreme(z) ? rarely([=] { return sign<float>(z); }) : unit;
}

DC_INLINE complex64 exp(complex64 z) {
  const float rounder = 0x1.8p23f;  // a sum with it has a whole number in its last bits
  const float quarters = fma(z.im, float(2 / PI), rounder), whole = quarters - rounder;
  float r = fma(whole, -0x1.921fb4p0f, z.im);  // π / 2 in three positive parts, which keep -0
  r = fma(whole, -0x1.84698ap-48f, fma(whole, -0x1.4442dp-24f, r));
  const float sine = r * horner(r * r, -0.00019507846f, 0.008332106f, -0.16666654f, 1.0f);
  const float cosine = horner(r * r, 2.4430086e-05f, -0.0013887298f, 0.041666646f, -0.5f, 1.0f);
  const uint32 turn = bit_cast<uint32>(quarters);
  const float size = bit_cast<float>(bit_cast<uint32>(exp(z.re)) | turn >> 1 << 31);
  const complex64 usual = {(turn & 1 ? -sine : cosine) * size, (turn & 1 ? cosine : sine) * size};
  const bool is_far = !(abs(z.re) < Range<float>::largest_exponent && abs(z.im) < 0x1p15f);
  return __builtin_expect(is_far, false) ? rarely([=] { return exp<float>(z); }) : usual;
}

DC_INLINE float angle(complex64 z) {
  const float r = ratio_of_parts(z);
  const float series = horner(r * r, 0.0029203598f, -0.01636652f, 0.043209426f, -0.075519934f,
                              0.10665893f, -0.14211024f, 0.19993769f, -0.33333153f);
  float turn = fma(series * (r * r), r, r);
  if (abs(z.im) > abs(z.re)) turn = float(PI / 2) - turn;
  if (z.re < 0) turn = float(PI) - turn;
  return is_extreme(z) ? rarely([=] { return angle<float>(z); }) : copysign(turn, z.im);
}

DC_INLINE float log_abs(complex64 z) {
  // The square is 2^k (1 + f). For k = 0, f comes from the parts, before it is lost to rounding.
  const int32 bits = bit_cast<int32>(squared_size(z));
  const int32 k = (bits - bit_cast<int32>(2.0f / 3)) & ~0x7fffff;  // in the exponent's place
  const float large = larger_part(z), small = smaller_part(z);
  const float near = fma(small, small, fma(large, large, -1.0f));
  const float f = k == 0 ? near : bit_cast<float>(bits - k) - 1;
  const float series = horner(f, -0.12880209f, 0.13984594f, -0.121874474f, 0.14005734f,
                              -0.16680197f, 0.20010427f, -0.24999806f, 0.33333215f, -0.5f);
  const float twice = fma(float(k), float(LN2 * 0x1p-23), fma(series * f, f, f));
  return is_extreme(z) ? rarely([=] { return log_abs<float>(z); }) : twice * 0.5f;
}

DC_INLINE complex64 operator/(complex64 a, complex64 b) {
  const float ratio = copysign(ratio_of_parts(b), b.re * b.im);
  const float inverse = normal_reciprocal(smith_divisor(b, ratio));
  const complex64 usual = scaled(smith_product(a, b, ratio), inverse);
  return is_extreme(b) ? rarely([=] { return operator/<float>(a, b); }) : usual;
}

}  // namespace dc
