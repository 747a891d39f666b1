# The keys are described in docs/matrix.md.
cases: [cases]
stacks: [dualcast, autograd, numpy]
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

exclude:
  - {stack: [autograd, numpy, cupy], variant: jit, reason: These stacks have no compiler}

# Faults of released libraries. Each case's docstring says more.
known:
  - case: autograd_norm_complex
    stack: autograd
    when: autograd<1.9
    kind: gradient-mismatch
    reason: The gradient of a complex norm is conjugated
  - case: autograd_prod_zero
    stack: autograd
    kind: gradient-mismatch
    reason: The rule for prod divides by a zero factor
  - case: autograd_where_broadcast
    stack: autograd
    kind: gradient-mismatch
    reason: The gradient of where is not summed to a broadcast input's shape
  - case: numpy_percentile_float16
    when: numpy>=2,<2.4
    kind: value-mismatch
    reason: A position past 65504 overflows float16
  - case: jax_pow_int_exponent
    stack: jax
    when: jax>=0.4.15,<0.4.19
    kind: gradient-mismatch
    reason: x ** 0 has a slope of 1
  - case: jax_ldexp_grad
    stack: jax
    when: jax<0.4.34
    kind: gradient-mismatch
    reason: The gradient of ldexp is 0
  - case: jax_ldexp_overflow
    stack: jax
    when: jax>=0.4.34,<0.6.1
    kind: value-mismatch
    reason: ldexp forms the power of two first, which overflows
  - case: jax_logsumexp_where
    stack: jax
    when: jax<0.5
    kind: gradient-mismatch
    reason: A large masked entry gets NaN
  - case: [jax_i0_second_derivative, jax_sinc_near_zero]
    stack: jax
    when: jax<0.11.2
    kind: gradient-mismatch
    reason: The derivative is lost at or near 0
  - case: jax_arccosh_complex
    stack: jax
    when: jax>=0.4.31,<0.11.2
    kind: gradient-mismatch
    reason: The derivative has the wrong sign in the left half-plane
  - case: torch_logcumsumexp_jvp
    stack: torch
    kind: gradient-mismatch
    reason: Forward mode loses a small entry's tangent
  - case: torch_logaddexp_second
    stack: torch
    kind: gradient-mismatch
    reason: The second derivative is NaN where it is 0
  - case: torch_repeated_index_bfloat16
    stack: torch
    kind: gradient-mismatch
    reason: The gradient of indexing is added up in bfloat16
  - case: torch_scatter_amax_excluded_tie
    stack: torch
    kind: gradient-mismatch
    reason: An excluded value takes a share of the gradient when it ties
  - case: torch_dist_real_complex
    stack: torch
    kind: error
    reason: The backward pass of dist raises for a real and a complex input
  - case: [chosen, "real_pair[maximum]", "extreme[*]", tied_maximum, log_softmax, cholesky_factor, eigenvalues, singular_values, inverse_real_transform]
    stack: autograd
    kind: dtype-mismatch
    reason: The rule builds its masks and constants in double, which widens the gradient
  - case: ["above_one[log2]", "along_rows[mean]", "along_rows[var]", "along_rows[std]"]
    stack: autograd
    when: numpy>=2
    kind: dtype-mismatch
    reason: The rule divides by a NumPy scalar, which since NumPy 2 widens the gradient
  - case: ["transform[*]", padded_transform, unitary_transform]
    stack: autograd
    when: numpy<2
    kind: dtype-mismatch
    reason: NumPy 1 transforms in double, which widens the gradient
  - case: cholesky_factor
    stack: autograd
    eltype: [complex64, complex128]
    kind: gradient-mismatch
    reason: The rule for cholesky is that of a real matrix
