// Stands for the prelude's file of this name, which is inline assembly.
namespace dc::ptx {

// Off by an ulp, as the hardware's may be.
inline float rough_reciprocal(float x) { return nextafterf(1 / x, 0); }
inline float rough_reciprocal_root(float x) { return nextafterf(1 / sqrtf(x), 0); }

inline float from_float16(unsigned short bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float special = fraction ? __builtin_nanf("") : __builtin_inff();
  const float size = exponent == 31 ? special
                     : exponent     ? __builtin_ldexpf(1024 + fraction, exponent - 25)
                                    : __builtin_ldexpf(fraction, -24);
  return bits >> 15 ? -size : size;
}

inline unsigned short to_float16(double x) {
  const int sign = __builtin_signbit(x) ? 0x8000 : 0;
  if (x != x) return 0x7fff;
  if (fabs(x) >= 65520) return sign | 0x7c00;
  const int exponent = fabs(x) < 0x1p-14 ? -14 : __builtin_ilogb(x);
  return sign | (((exponent + 14) << 10) + int(rint(__builtin_ldexp(fabs(x), 10 - exponent))));
}

}  // namespace dc::ptx
