// The table's primitives on bools, integers and floats, with NumPy's meanings.
namespace dc {

#define DC_UNARY(name, c_name) \
  DC_INLINE float name(float x) { return ::c_name##f(x); } \
  DC_INLINE double name(double x) { return ::c_name(x); }
#define DC_BINARY(name, c_name) \
  DC_INLINE float name(float a, float b) { return ::c_name##f(a, b); } \
  DC_INLINE double name(double a, double b) { return ::c_name(a, b); }

DC_UNARY(abs, fabs)      DC_UNARY(sqrt, sqrt)      DC_UNARY(cbrt, cbrt)
DC_UNARY(exp, exp)       DC_UNARY(exp2, exp2)      DC_UNARY(expm1, expm1)
DC_UNARY(log, log)       DC_UNARY(log2, log2)      DC_UNARY(log10, log10)
DC_UNARY(sin, sin)       DC_UNARY(cos, cos)        DC_UNARY(tan, tan)
DC_UNARY(asin, asin)     DC_UNARY(acos, acos)      DC_UNARY(atan, atan)
DC_UNARY(sinh, sinh)     DC_UNARY(cosh, cosh)      DC_UNARY(tanh, tanh)
DC_UNARY(asinh, asinh)   DC_UNARY(acosh, acosh)    DC_UNARY(atanh, atanh)
DC_UNARY(erf, erf)       DC_UNARY(erfc, erfc)      DC_UNARY(log1p, log1p)
DC_UNARY(gamma, tgamma)  DC_UNARY(lgamma, lgamma)  DC_UNARY(round, rint)
DC_UNARY(floor, floor)   DC_UNARY(ceil, ceil)      DC_UNARY(trunc, trunc)
DC_BINARY(pow, pow)      DC_BINARY(atan2, atan2)
DC_BINARY(fmod, fmod)    DC_BINARY(copysign, copysign)  DC_BINARY(nextafter, nextafter)

DC_INLINE float hypot(float a, float b) { return ::hypotf(a, b); }
// CUDA's rounds the largest double up to infinity, however small the other side is.
DC_INLINE double hypot(double a, double b) {
  const double x = abs(a), y = abs(b);
  return y < x * 0x1p-27 ? x : x < y * 0x1p-27 ? y : ::hypot(a, b);
}

DC_INLINE float fma(float a, float b, float c) { return ::fmaf(a, b, c); }
DC_INLINE double fma(double a, double b, double c) { return ::fma(a, b, c); }
DC_INLINE void sincos(float x, float& sine, float& cosine) { ::sincosf(x, &sine, &cosine); }
DC_INLINE void sincos(double x, double& sine, double& cosine) { ::sincos(x, &sine, &cosine); }

// 1 / x where neither is subnormal, infinite or 0, which spares a division's tests.
DC_INLINE float normal_reciprocal(float x) {
  const float rough = ptx::rough_reciprocal(x);
  return fma(fma(-x, rough, 1.0f), rough, rough);
}

constexpr double PI = 3.14159265358979323846, LN2 = 0.69314718055994530942;

template <class T> DC_INLINE bool isnan(T x) { return x != x; }
template <class T> DC_INLINE bool isinf(T x) { return abs(x) == infinity<T>(); }
template <class T> DC_INLINE bool isfinite(T x) { return abs(x) < infinity<T>(); }
template <class T> DC_INLINE bool signbit(T x) {
  return bit_cast<Bits<T>>(x) >> (8 * sizeof(T) - 1);
}

// Generated code calls these where C++'s own operators would promote, or overflow undefinedly.
template <class T> DC_INLINE T add(T a, T b) {
  if constexpr (is_float<T> || is_complex<T>) return a + b;
  else return T(Word<T>(a) + Word<T>(b));
}
template <class T> DC_INLINE T multiply(T a, T b) {
  if constexpr (is_float<T> || is_complex<T>) return a * b;
  else return T(Word<T>(a) * Word<T>(b));
}
template <class T> DC_INLINE T subtract(T a, T b) { return T(Word<T>(a) - Word<T>(b)); }
template <class T> DC_INLINE T negative(T x) { return subtract(T(0), x); }
template <class T> DC_INLINE T square(T x) { return multiply(x, x); }

template <class T> DC_INLINE T abs(T x) { return x < 0 ? negative(x) : x; }
template <class T> DC_INLINE T abs2(T x) { return square(x); }
template <class T> DC_INLINE T sign(T x) { return isnan(x) ? x : T((x > 0) - (x < T(0))); }
template <class T> DC_INLINE T imag(T) { return T(0); }
template <class T> DC_INLINE T angle(T x) { return isnan(x) ? x : signbit(x) ? T(PI) : T(0); }
template <class T> DC_INLINE T maximum(T a, T b) { return a > b || isnan(a) ? a : b; }
template <class T> DC_INLINE T minimum(T a, T b) { return a < b || isnan(a) ? a : b; }
template <class T> DC_INLINE T reciprocal(T x) { return 1 / x; }
template <class T> DC_INLINE T sech(T x) { return 1 / cosh(x); }
DC_INLINE float sech(float x) {  // in half the instructions, since the divisor is between 1 and 2
  const float decay = exp(-abs(x));
  return (decay + decay) * normal_reciprocal(fma(decay, decay, 1.0f));
}
template <class T> DC_INLINE T sigmoid(T x) { return 1 / (1 + exp(-x)); }

template <class T> DC_INLINE T logaddexp(T a, T b) {
  return a == b ? a + T(LN2) : maximum(a, b) + log1p(exp(-abs(a - b)));
}

// A negative exponent truncates: only 1 and -1 survive it.
template <class T> DC_INLINE T pow(T base, T exponent) {
  if constexpr (is_signed<T>) {
    if (exponent < 0) return base == 1 || base == -1 ? (exponent & 1 ? base : T(1)) : T(0);
  }
  T result = 1;
  for (; exponent != 0; exponent >>= 1, base = square(base)) {
    if (exponent & 1) result = multiply(result, base);
  }
  return result;
}

// Integers divided by 0 give 0. By -1, the lowest integer would overflow C++'s own operators.
template <class T> DC_INLINE T fmod(T a, T b) {
  return b == 0 || (is_signed<T> && b == T(-1)) ? T(0) : T(a % b);
}

template <class T> DC_INLINE bool overshoots(T rest, T divisor) {
  return rest != 0 && (rest < T(0)) != (divisor < T(0));
}

template <class T> DC_INLINE T remainder(T a, T b) {
  const T rest = fmod(a, b);
  if constexpr (is_float<T>) {
    if (rest == 0) return copysign(T(0), b);
  }
  return overshoots(rest, b) ? T(rest + b) : rest;
}

template <class T> DC_INLINE T floor_divide(T a, T b) {
  if constexpr (is_float<T>) {
    if (b == 0) return a / b;
    const T rest = fmod(a, b), quotient = (a - rest) / b - T(overshoots(rest, b));
    if (quotient == 0) return copysign(T(0), a / b);
    const T whole = floor(quotient);  // the quotient is whole, but for rounding
    return quotient - whole > T(0.5) ? whole + 1 : whole;
  } else {
    if (b == 0) return 0;
    if (is_signed<T> && b == T(-1)) return negative(a);
    return T(a / b - overshoots(T(a % b), b));
  }
}

template <class T> DC_INLINE T invert(T x) { return T(~x); }
DC_INLINE bool invert(bool x) { return !x; }

template <class T> DC_INLINE T left_shift(T a, T b) {
  return Bits<T>(b) < 8 * sizeof(T) ? T(Word<T>(a) << b) : T(0);
}
template <class T> DC_INLINE T right_shift(T a, T b) {
  return Bits<T>(b) < 8 * sizeof(T) ? T(a >> b) : a < T(0) ? T(-1) : T(0);
}

}  // namespace dc
