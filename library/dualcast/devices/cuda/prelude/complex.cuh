// The table's primitives on complex numbers. Branch cuts, zeros and infinities follow C's Annex G.
namespace dc {

template <class T> struct Range;
template <> struct Range<float> {
  static constexpr float eps = 0x1p-23f, tiny = 0x1p-50f, huge = 0x1p50f, largest_exponent = 88;
  static constexpr float log_huge = 50 * LN2;
};
template <> struct Range<double> {
  static constexpr double eps = 0x1p-52, tiny = 0x1p-400, huge = 0x1p400, largest_exponent = 709;
  static constexpr double log_huge = 400 * LN2;
};

#define DC_REAL template <class T> DC_INLINE T
#define DC_TEST template <class T> DC_INLINE bool
#define DC_COMPLEX template <class T> DC_INLINE Complex<T>

DC_COMPLEX make_complex(T re, T im) { return {re, im}; }
DC_REAL real(Complex<T> z) { return z.re; }
DC_REAL imag(Complex<T> z) { return z.im; }
DC_REAL abs(Complex<T> z) { return hypot(z.re, z.im); }
DC_REAL abs2(Complex<T> z) { return z.re * z.re + z.im * z.im; }
DC_REAL angle(Complex<T> z) { return atan2(z.im, z.re); }
DC_TEST isnan(Complex<T> z) { return isnan(z.re) || isnan(z.im); }
DC_TEST isinf(Complex<T> z) { return isinf(z.re) || isinf(z.im); }
DC_TEST isfinite(Complex<T> z) { return isfinite(z.re) && isfinite(z.im); }
DC_TEST operator==(Complex<T> a, Complex<T> b) { return a.re == b.re && a.im == b.im; }
DC_TEST operator!=(Complex<T> a, Complex<T> b) { return !(a == b); }
DC_COMPLEX conj(Complex<T> z) { return {z.re, -z.im}; }
DC_COMPLEX round(Complex<T> z) { return {round(z.re), round(z.im)}; }
DC_COMPLEX scaled(Complex<T> z, T factor) { return {z.re * factor, z.im * factor}; }
DC_COMPLEX swapped(Complex<T> z) { return {z.im, z.re}; }
DC_COMPLEX operator-(Complex<T> z) { return {-z.re, -z.im}; }
DC_COMPLEX operator+(Complex<T> a, Complex<T> b) { return {a.re + b.re, a.im + b.im}; }
DC_COMPLEX operator-(Complex<T> a, Complex<T> b) { return {a.re - b.re, a.im - b.im}; }

DC_COMPLEX operator*(Complex<T> a, Complex<T> b) {
  return {fma(a.re, b.re, -(a.im * b.im)), fma(a.re, b.im, a.im * b.re)};
}

// Smith's method, with selections where it has a branch. `ratio` is b's small part over its large.
DC_TEST is_wide(Complex<T> b) { return abs(b.re) >= abs(b.im); }
DC_COMPLEX by_size(Complex<T> b) { return is_wide(b) ? b : swapped(b); }
DC_REAL smith_divisor(Complex<T> b, T ratio) { return by_size(b).re + by_size(b).im * ratio; }

DC_COMPLEX smith_product(Complex<T> a, Complex<T> b, T ratio) {
  const T re = is_wide(b) ? 1 : ratio, im = is_wide(b) ? ratio : 1;
  return {a.re * re + a.im * im, a.im * re - a.re * im};
}

DC_COMPLEX operator/(Complex<T> a, Complex<T> b) {
  if (b.re == 0 && b.im == 0) return scaled(a, infinity<T>());
  const T ratio = by_size(b).im / by_size(b).re;
  return scaled(smith_product(a, b, ratio), 1 / smith_divisor(b, ratio));
}

DC_COMPLEX reciprocal(Complex<T> z) {
  const T ratio = by_size(z).im / by_size(z).re, size = smith_divisor(z, ratio);
  return {(is_wide(z) ? 1 : ratio) / size, -(is_wide(z) ? ratio : 1) / size};
}

DC_COMPLEX sign(Complex<T> z) {
  const T size = abs(z), divisor = size == 0 ? 1 : size;
  return {z.re / divisor, z.im / divisor};
}

DC_COMPLEX sqrt(Complex<T> z) {
  const T x = abs(z.re), y = abs(z.im), largest = maximum(x, y), eps = Range<T>::eps;
  if (isinf(y) || largest == 0) return {y, z.im};
  const T root = largest > Range<T>::huge ? T(0.5) : largest < Range<T>::tiny ? 1 / eps : 1;
  const T scale = root * root;  // against overflow, and the lost bits of subnormals
  const T large = sqrt((x * scale + hypot(x * scale, y * scale)) * T(0.5)) / root;
  const T small = y / (2 * large);
  if (z.re < 0) return {small, copysign(large, z.im)};
  return {large, copysign(small, z.im)};
}

// factor exp(x) (cos y + i sin y), where exp(x) alone may overflow.
DC_COMPLEX far_exp(T x, T sine, T cosine, T factor) {
  const T root = exp(x * T(0.5));
  return {cosine * root * (root * factor), sine * root * (root * factor)};
}

DC_COMPLEX exp(Complex<T> z) {
  T sine, cosine;
  sincos(z.im, sine, cosine);
  if (abs(z.re) < Range<T>::largest_exponent) return scaled<T>({cosine, sine}, exp(z.re));
  if (z.im == 0) return {exp(z.re), z.im};
  if (isinf(z.re) && !isfinite(z.im)) {
    return z.re > 0 ? Complex<T>{z.re, sine} : Complex<T>{0, copysign(T(0), z.im)};
  }
  return far_exp(z.re, sine, cosine, T(1));
}

DC_COMPLEX exp2(Complex<T> z) {
  if (!(abs(z.re) < Range<T>::largest_exponent)) return exp(scaled(z, T(LN2)));
  return scaled(exp<T>({0, z.im * T(LN2)}), exp2(z.re));
}

DC_COMPLEX expm1(Complex<T> z) {
  const Complex<T> power = exp(z);
  if (!(abs(z.re) < 1)) return {power.re - 1, power.im};
  const T versine = 2 * square(sin(z.im * T(0.5)));
  return {fma(expm1(z.re), 1 - versine, -versine), power.im};
}

DC_REAL log_abs(Complex<T> z) {
  const T x = abs(z.re), y = abs(z.im), large = x > y ? x : y, small = x > y ? y : x;
  if (!(large > Range<T>::tiny && large < Range<T>::huge)) {
    const bool far = x > 1 || y > 1;
    const T shift = far ? Range<T>::log_huge : -Range<T>::log_huge;
    return log(abs(scaled(z, far ? Range<T>::tiny : Range<T>::huge))) + shift;
  }
  // Near the unit circle, what the sum of squares loses to rounding matters, and is put back.
  const T squares = fma(large, large, small * small);
  const T lost = fma(small, small, fma(large, large, T(-1))) - (squares - 1);
  const bool near = squares > T(0.5) && squares < 2;
  return (log(squares) + (near ? lost * (2 - squares) : 0)) * T(0.5);
}

DC_COMPLEX log(Complex<T> z) { return {log_abs(z), angle(z)}; }
DC_COMPLEX log2(Complex<T> z) { return scaled(log(z), T(1 / LN2)); }
DC_COMPLEX log10(Complex<T> z) { return scaled(log(z), T(0.43429448190325182765)); }

DC_COMPLEX log1p(Complex<T> z) {
  const Complex<T> sum = {1 + z.re, z.im};
  if (!(abs2(z) < T(0.25))) return log(sum);
  return {log1p(fma(z.re, 2 + z.re, z.im * z.im)) * T(0.5), angle(sum)};
}

DC_COMPLEX pow(Complex<T> base, Complex<T> exponent) {
  const Complex<T> zero = {0, 0}, one = {1, 0};
  if (exponent == zero) return one;
  if (base == zero) return exponent.re > 0 ? zero : Complex<T>{nan<T>(), nan<T>()};
  if (exponent.im != 0 || exponent.re != trunc(exponent.re) || abs(exponent.re) >= 100) {
    return exp(exponent * log(base));
  }
  int left = int(abs(exponent.re));
  for (; left % 2 == 0; left /= 2) base = base * base;
  Complex<T> result = base;
  while (left /= 2) {
    base = base * base;
    if (left % 2) result = result * base;
  }
  return exponent.re < 0 ? one / result : result;
}

DC_COMPLEX sinh(Complex<T> z) {
  T sine, cosine;
  sincos(z.im, sine, cosine);
  if (z.im == 0) return {sinh(z.re), z.im};
  if (!isfinite(z.im)) return {z.re == 0 ? z.re : isinf(z.re) ? abs(z.re) : sine, sine};
  if (abs(z.re) < Range<T>::largest_exponent) return {sinh(z.re) * cosine, cosh(z.re) * sine};
  return far_exp(abs(z.re), sine, copysign(T(1), z.re) * cosine, T(0.5));
}

DC_COMPLEX cosh(Complex<T> z) {
  T sine, cosine;
  sincos(z.im, sine, cosine);
  if (z.im == 0) return {cosh(z.re), copysign(T(1), z.re) * z.im};
  if (!isfinite(z.im)) return {isinf(z.re) ? abs(z.re) : sine, z.re == 0 ? 0 : sine};
  if (abs(z.re) < Range<T>::largest_exponent) return {cosh(z.re) * cosine, sinh(z.re) * sine};
  return far_exp(abs(z.re), copysign(T(1), z.re) * sine, cosine, T(0.5));
}

// Kahan's forms, here and in the inverses, which keep both parts accurate.
DC_COMPLEX tanh(Complex<T> z) {
  if (z.im == 0) return {tanh(z.re), z.im};
  if (z.re == 0) return {z.re, tan(z.im)};
  if (isinf(z.re) && !isfinite(z.im)) return {copysign(T(1), z.re), copysign(T(0), z.im)};
  const T tangent = tan(z.im), secant2 = fma(tangent, tangent, T(1));
  if (abs(z.re) > (same<T, float> ? 10 : 20) && isfinite(z.im)) {
    return {copysign(T(1), z.re), 4 * tangent / secant2 * exp(-2 * abs(z.re))};
  }
  const T s = sinh(z.re), divisor = fma(secant2, s * s, T(1));
  return {secant2 * sqrt(fma(s, s, T(1))) * s / divisor, tangent / divisor};
}

DC_COMPLEX sech(Complex<T> z) {
  if (abs(z.re) < 20) return reciprocal(cosh(z));
  const Complex<T> decay = exp(z.re < 0 ? z : -z);
  return decay + decay;
}

DC_COMPLEX sin(Complex<T> z) { return swapped(sinh(swapped(z))); }
DC_COMPLEX tan(Complex<T> z) { return swapped(tanh(swapped(z))); }
DC_COMPLEX cos(Complex<T> z) { return conj(cosh(swapped(z))); }

// Whether 1 is lost beside z.
DC_TEST is_far(Complex<T> z) {
  return isinf(z) || abs(z.re) + abs(z.im) > 1 / Range<T>::eps;
}

DC_COMPLEX asin(Complex<T> z) {
  if (is_far(z)) return {atan2(z.re, abs(z.im)), copysign(log_abs(z) + T(LN2), z.im)};
  if (z.re == 0) return {z.re, asinh(z.im)};
  const Complex<T> a = sqrt<T>({1 - z.re, -z.im}), b = sqrt<T>({1 + z.re, z.im});
  return {atan2(z.re, a.re * b.re - a.im * b.im), asinh(a.re * b.im - a.im * b.re)};
}

DC_COMPLEX acos(Complex<T> z) {
  if (is_far(z)) return {atan2(abs(z.im), z.re), -copysign(log_abs(z) + T(LN2), z.im)};
  if (z.re == 0) return {T(PI / 2), -asinh(z.im)};
  const Complex<T> a = sqrt<T>({1 - z.re, -z.im}), b = sqrt<T>({1 + z.re, z.im});
  return {2 * atan2(a.re, b.re), asinh(b.re * a.im - b.im * a.re)};
}

DC_COMPLEX atanh(Complex<T> z) {
  const T x = abs(z.re), y = abs(z.im);
  if (z.re == 0) return {z.re, atan(z.im)};
  if (is_far(z)) {
    const T size = abs(z), re = isinf(size) ? 0 : x / size / size;
    return {copysign(re, z.re), isnan(y) ? y : copysign(T(PI / 2), z.im)};
  }
  const bool at_pole = x == 1 && y < Range<T>::eps;  // where y² may underflow
  const T re = at_pole ? (T(LN2) - log(y)) / 2 : log1p(4 * x / fma(1 - x, 1 - x, y * y)) / 4;
  return {copysign(re, z.re), atan2(2 * z.im, fma(1 - x, 1 + x, -(y * y))) / 2};
}

DC_COMPLEX asinh(Complex<T> z) { return swapped(asin(swapped(z))); }
DC_COMPLEX atan(Complex<T> z) { return swapped(atanh(swapped(z))); }

DC_COMPLEX acosh(Complex<T> z) {
  const Complex<T> w = acos(z);
  return {abs(w.im), copysign(w.re, z.im)};
}

}  // namespace dc
