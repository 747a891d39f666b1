// All the inline assembly: the hardware's estimates, and conversions of half precision.
namespace dc::ptx {

// Each is within two ulps, for a normal number with a normal result.
__device__ inline float rough_reciprocal(float x) {
  asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float rough_reciprocal_root(float x) {
  asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ inline float from_float16(unsigned short bits) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(bits));
  return x;
}

__device__ inline unsigned short to_float16(float x) {
  unsigned short bits;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(x));
  return bits;
}

__device__ inline unsigned short to_float16(double x) {
  unsigned short bits;
  asm("cvt.rn.f16.f64 %0, %1;" : "=h"(bits) : "d"(x));
  return bits;
}

// NVRTC 11.8 can crash on this instruction when it compiles for Hopper.
#if __CUDA_ARCH__ >= 800 && __CUDACC_VER_MAJOR__ >= 12
#define DC_HAS_BFLOAT16
__device__ inline unsigned short to_bfloat16(float x) {
  unsigned pair;  // the form for a pair issues several times as fast as that for one
  asm("cvt.rn.bf16x2.f32 %0, %1, 0f00000000;" : "=r"(pair) : "f"(x));
  return pair >> 16;
}
#endif

}  // namespace dc::ptx
