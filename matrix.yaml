# The keys are described in docs/matrix.md.
cases: [cases]
stacks: [dualcast, autograd]
eltypes: [float16, bfloat16, float32, float64, complex64, complex128]
devices: [cpu, cuda, cuda-unified, cuda-host]
variants: [eager, jit]
timeout: 60

runtimes:
  old: {python: "3.10", packages: [numpy==1.23.5, autograd==1.5]}
  new: {python: "3.13", packages: [numpy, autograd]}

  # Every kernel is also compiled by an old and a new CUDA compiler. No GPU is needed.
  nvrtc-old: &nvrtc
    default: false
    stacks: [dualcast]
    devices: [cpu-nvrtc]
    python: "3.10"
    packages: [numpy==1.23.5, nvidia-cuda-nvrtc-cu11==11.8.89]
  nvrtc-new: {<<: *nvrtc, python: "3.13", packages: [numpy, nvidia-cuda-nvrtc]}

  # `nox -s gpu` runs the first two, in an environment that has CuPy 14 for CUDA 13.
  cupy-here: &gpu
    default: false
    stacks: [dualcast, cupy]
    devices: [cuda, cuda-unified, cuda-host]
    inherit: true
  cupy-13: {<<: *gpu, packages: [cupy-cuda13x==13.6.0]}
  cupy-new: {<<: *gpu, inherit: false, packages: ["cupy-cuda13x[ctk]"]}

  jax-old: &jax
    default: false
    stacks: [jax]
    devices: [cpu]
    python: "3.11"
    packages: [jax==0.4.33, jaxlib==0.4.33, ml-dtypes==0.5.0, numpy==2.1.1, scipy==1.14.1]
  jax-new: {<<: *jax, python: "3.13", packages: [jax]}
  torch:
    default: false
    stacks: [torch]
    devices: [cpu, cuda]
    python: "3.11"
    packages: [torch==2.13.0]
