// What generated code builds on. It includes none of CUDA's headers: they would take seconds to
// compile, and NVRTC comes without them.
#include "ptx.cuh"
#include "eltypes.cuh"
#include "real.cuh"
#include "complex.cuh"
#include "complex64.cuh"
#include "threads.cuh"
#include "sweep.cuh"
