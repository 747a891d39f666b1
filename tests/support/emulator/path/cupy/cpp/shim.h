// What NVRTC has built in, for g++. No system header is included, as there.
#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(threads)
#define __shared__ static  // blocks run one after another
#define __CUDA_ARCH__ 750
#define memcpy __builtin_memcpy

struct uint3 { unsigned x, y, z; };
struct alignas(16) uint4 { unsigned x, y, z, w; };

#define UNARY(name) float name##f(float); double name(double);
#define BINARY(name) float name##f(float, float); double name(double, double);
extern "C" {
extern uint3 threadIdx, blockIdx, blockDim, gridDim;
int __syncthreads_or(int vote);
unsigned __activemask();
const unsigned* emulator_exchange(unsigned mask, unsigned value);
void emulator_pause();

UNARY(fabs) UNARY(sqrt) UNARY(cbrt) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log2)
UNARY(log10) UNARY(log1p) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(erf) UNARY(erfc)
UNARY(tgamma) UNARY(lgamma) UNARY(rint) UNARY(floor) UNARY(ceil) UNARY(trunc)
BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(fmod) BINARY(copysign) BINARY(nextafter)
BINARY(fmax) BINARY(fmin)
float fmaf(float, float, float);
double fma(double, double, double);
void sincosf(float, float*, float*);
void sincos(double, double*, double*);
}
#undef UNARY
#undef BINARY

inline void __syncthreads() { __syncthreads_or(0); }
inline void __threadfence() {}
inline int __ffs(int x) { return __builtin_ffs(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}

inline unsigned emulator_lane() {
  return (threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z)) % 32;
}
inline unsigned __shfl_sync(unsigned mask, unsigned x, int lane) {
  return emulator_exchange(mask, x)[lane % 32];
}
inline long long __shfl_sync(unsigned mask, long long x, int lane) {
  const unsigned long long high = __shfl_sync(mask, unsigned(x >> 32), lane);
  return high << 32 | __shfl_sync(mask, unsigned(x), lane);
}
inline unsigned __shfl_xor_sync(unsigned mask, unsigned x, int bits) {
  return __shfl_sync(mask, x, emulator_lane() ^ bits);
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
  const unsigned* votes = emulator_exchange(mask, vote != 0);
  unsigned ballot = 0;
  for (int lane = 0; lane < 32; lane++) ballot |= unsigned(votes[lane] == 1) << lane;
  return ballot & mask;
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }

// A thread runs until it waits, so a plain update is atomic.
#define ATOMIC(name, updated) \
  template <class T> T name(T* p, T b) { const T a = *p; *p = updated; return a; }
ATOMIC(atomicAdd, a + b) ATOMIC(atomicMin, a < b ? a : b) ATOMIC(atomicMax, a > b ? a : b)
ATOMIC(atomicAnd, a & b) ATOMIC(atomicOr, a | b) ATOMIC(atomicXor, a ^ b) ATOMIC(atomicExch, b)
ATOMIC(atomicInc, a >= b ? 0 : a + 1)
#undef ATOMIC

template <class T> T atomicCAS(T* p, T expected, T value) {
  emulator_pause();  // so that others get in between, and loops really retry
  const T old = *p;
  if (old == expected) *p = value;
  return old;
}

template <class A> void emulator_call(void (*kernel)(A), const void* parameter) {
  static_assert(sizeof(A) <= 4096, "more than a launch can pass");
  A copy;
  memcpy(&copy, parameter, sizeof copy);
  kernel(copy);
}
