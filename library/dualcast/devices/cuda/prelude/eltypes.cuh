// The eltypes, under their Python names, and conversions between them.
#define DC_INLINE __device__ __forceinline__

using int8 = signed char;
using int16 = short;
using int32 = int;
using int64 = long long;
using uint8 = unsigned char;
using uint16 = unsigned short;
using uint32 = unsigned;
using uint64 = unsigned long long;

// Half precision is only ever stored.
struct float16 { uint16 bits; };
struct bfloat16 { uint16 bits; };

namespace dc {
template <class T> struct alignas(2 * sizeof(T)) Complex { T re, im; };
}
using complex64 = dc::Complex<float>;
using complex128 = dc::Complex<double>;

namespace dc {

template <class A, class B> constexpr bool same = false;
template <class A> constexpr bool same<A, A> = true;
template <class T> constexpr bool is_half = same<T, float16> || same<T, bfloat16>;
template <class T> constexpr bool is_float = same<T, float> || same<T, double>;
template <class T> constexpr bool is_complex = same<T, complex64> || same<T, complex128>;
template <class T> constexpr bool is_signed = T(-1) < T(0);

template <int bytes> struct Sized;
template <> struct Sized<1> { using Bits = uint8;  using Word = uint32; };
template <> struct Sized<2> { using Bits = uint16; using Word = uint32; };
template <> struct Sized<4> { using Bits = uint32; using Word = uint32; };
template <> struct Sized<8> { using Bits = uint64; using Word = uint64; };
template <class T> using Bits = typename Sized<sizeof(T)>::Bits;
// Arithmetic in a Word wraps round: it is unsigned, and C++ does not promote it to int.
template <class T> using Word = typename Sized<sizeof(T)>::Word;

template <class To, class From> DC_INLINE To bit_cast(From from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <class T> DC_INLINE T infinity() { return T(bit_cast<float>(0x7f800000)); }
template <class T> DC_INLINE T nan() { return T(bit_cast<float>(0x7fc00000)); }

DC_INLINE float widen(float16 x) { return ptx::from_float16(x.bits); }
DC_INLINE float widen(bfloat16 x) { return bit_cast<float>(uint32(x.bits) << 16); }

DC_INLINE bfloat16 round_to_bfloat16(float x) {
#ifdef DC_HAS_BFLOAT16
  return {ptx::to_bfloat16(x)};
#else
  const uint32 bits = bit_cast<uint32>(x);
  return {uint16(x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
#endif
}

// As NumPy's astype, but a real eltype takes the real part.
template <class To, class From> DC_INLINE To convert(From x) {
  if constexpr (same<To, From>) {
    return x;
  } else if constexpr (is_half<From>) {
    return convert<To>(widen(x));
  } else if constexpr (is_complex<From>) {
    if constexpr (is_complex<To>) return {decltype(To::re)(x.re), decltype(To::re)(x.im)};
    else if constexpr (same<To, bool>) return x.re != 0 || x.im != 0;
    else return convert<To>(x.re);
  } else if constexpr (is_complex<To>) {
    return {decltype(To::re)(x), 0};
  } else if constexpr (same<To, bfloat16>) {
    return round_to_bfloat16(float(x));
  } else if constexpr (same<To, float16>) {
    if constexpr (same<From, double>) return {ptx::to_float16(x)};
    else return {ptx::to_float16(float(x))};
  } else if constexpr (is_float<From> && !is_float<To> && !same<To, bool>) {
    // Through a wider integer, so that -1.0 wraps round as on a CPU rather than saturating.
    if constexpr (sizeof(To) < 4) return To(int32(x));
    else if constexpr (is_signed<To>) return To(x);
    else return x < 0 ? To(int64(x)) : To(uint64(x));
  } else {
    return To(x);
  }
}

}  // namespace dc
