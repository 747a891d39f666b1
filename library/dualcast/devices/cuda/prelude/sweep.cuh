// The parts that sweep kernels are put together from.
namespace dc {

constexpr int THREADS = 256;  // in every block of a sweep

// Neighbouring elements that move in one instruction.
template <class T, int N> struct Pack {
  T elements[N];
  DC_INLINE T& operator[](int i) { return elements[i]; }
};

template <int bytes> struct Raw { using Type = typename Sized<bytes>::Bits; };
template <> struct Raw<16> { using Type = uint4; };

// A pack as it was loaded. Taking it apart any earlier than its use would wait for the load.
template <class T, int N> struct Loaded {
  typename Raw<N * sizeof(T)>::Type raw;
  DC_INLINE T operator[](int i) const { return bit_cast<Pack<T, N>>(raw)[i]; }
};

template <int N, class T> DC_INLINE Loaded<T, N> load(const T* from) {
  return {*reinterpret_cast<const typename Raw<N * sizeof(T)>::Type*>(from)};
}

template <int N, class T> DC_INLINE void store(T* to, Pack<T, N> pack) {
  using Type = typename Raw<N * sizeof(T)>::Type;
  *reinterpret_cast<Type*>(to) = bit_cast<Type>(pack);
}

template <int N, class T, class Index> DC_INLINE Pack<T, N> gather(const T* from, Index stride) {
  Pack<T, N> pack;
#pragma unroll
  for (int i = 0; i < N; i++) pack[i] = from[i * stride];
  return pack;
}

template <int N, class T, class Index>
DC_INLINE void scatter(T* to, Index stride, Pack<T, N> pack) {
#pragma unroll
  for (int i = 0; i < N; i++) to[i * stride] = pack[i];
}

// The length of a dimension, with what it takes to divide by it through a multiplication.
template <class Count> struct Length {
  Count length, magic, shift;

  // Takes this dimension's coordinate off a flat index, whose top bit is clear.
  DC_INLINE Count split(Count& index) const {
    const Count whole = index;
    if constexpr (sizeof(Count) == 4) index = (__umulhi(whole, magic) + whole) >> shift;
    else index = (__umul64hi(whole, magic) + whole) >> shift;
    return whole - index * length;
  }
};

struct Add {
  template <class T> static DC_INLINE T identity() { return T{}; }
  template <class T> static DC_INLINE T fold(T a, T b) { return add(a, b); }
};

struct Multiply {
  template <class T> static DC_INLINE T identity() { return convert<T>(1); }
  template <class T> static DC_INLINE T fold(T a, T b) { return multiply(a, b); }
};

struct Minimum {
  template <class T> static DC_INLINE T identity() {
    if constexpr (is_float<T>) return infinity<T>();
    else return T(Bits<T>(-1) >> is_signed<T>);
  }
  template <class T> static DC_INLINE T fold(T a, T b) { return minimum(a, b); }
};

struct Maximum {
  template <class T> static DC_INLINE T identity() {
    if constexpr (is_float<T>) return -infinity<T>();
    else return invert(Minimum::identity<T>());
  }
  template <class T> static DC_INLINE T fold(T a, T b) { return maximum(a, b); }
};

// Room for one value of any eltype from each thread, used by all folds in turn.
DC_INLINE void* notice_board() {
  __shared__ complex128 board[THREADS];
  return board;
}

// The threads that fold into one result: `size` of them, `gap` apart, in each of `parts` blocks.
struct Team {
  uint32 size, gap;     // powers of two
  uint32 part, parts;   // this block among the team's
  uint32 tile;          // which blocks those are
  uint32 member, slot;  // this thread in its team, and its team in the block

  DC_INLINE Team(uint32 size, uint32 gap, uint32 part, uint32 parts, uint32 tile)
      : size(size), gap(gap), part(part), parts(parts), tile(tile) {
    member = threadIdx.x >> (__ffs(gap) - 1) & (size - 1);
    slot = gap == 1 ? threadIdx.x >> (__ffs(size) - 1) : threadIdx.x & (gap - 1);
  }

  DC_INLINE uint32 slots() const { return THREADS >> (__ffs(size) - 1); }

  // Leaves the fold of the team's values in this block with member 0.
  template <class Op, class T> DC_INLINE T fold(T x) const {
    const uint32 span = gap * size;
#pragma unroll 1
    for (uint32 bit = gap; bit < span && bit < 32; bit *= 2) {
      x = Op::fold(x, by_words(x, [=](uint32 w) { return __shfl_xor_sync(WHOLE_WARP, w, bit); }));
    }
    const uint32 step = gap < 32 ? 32 : gap;
    if (step >= span) return x;
    T* posted = static_cast<T*>(notice_board());
    posted[threadIdx.x] = x;
    __syncthreads();
#pragma unroll 1
    for (uint32 away = step; away < span && member == 0; away += step) {
      x = Op::fold(x, posted[threadIdx.x + away]);
    }
    __syncthreads();
    return x;
  }

  // The fold of the values of a team whose gap is 1, with the same bits for every member.
  template <class Op, class T> DC_INLINE T share(T x) const {
#pragma unroll
    for (uint32 bit = 1; bit < 32; bit *= 2) {
      const T other = by_words(x, [=](uint32 w) { return __shfl_xor_sync(WHOLE_WARP, w, bit); });
      if (bit < size) x = Op::fold(x, other);
    }
    const uint32 first = threadIdx.x - member;
    if (size <= 32) return by_words(x, [=](uint32 w) { return __shfl_sync(WHOLE_WARP, w, first); });
    T* posted = static_cast<T*>(notice_board());
    if (member % 32 == 0) posted[threadIdx.x / 32] = x;
    __syncthreads();
    x = posted[first / 32];
#pragma unroll
    for (uint32 warp = 1; warp < THREADS / 32; warp++) {
      if (32 * warp < size) x = Op::fold(x, posted[first / 32 + warp]);
    }
    __syncthreads();
    return x;
  }
};

// Whether all the other blocks have been here, and what they wrote can be read. The counter starts
// at 0, and is 0 again afterwards.
DC_INLINE bool last_to_arrive(uint32* counter, uint32 blocks) {
  __threadfence();
  __syncthreads();
  const bool last = threadIdx.x == 0 && atomicInc(counter, blocks - 1) == blocks - 1;
  __threadfence();
  return __syncthreads_or(last);
}

// A thread's running folds, in registers.
template <class Op, class T, int N> struct Totals {
  T values[N];
  T* partials;  // scratch for each slot of each block

  DC_INLINE explicit Totals(char* scratch) : partials(reinterpret_cast<T*>(scratch)) { reset(); }
  DC_INLINE T operator[](int i) const { return values[i]; }
  DC_INLINE void take(int i, T x) { values[i] = Op::fold(values[i], x); }

  DC_INLINE void reset() {
#pragma unroll
    for (T& value : values) value = Op::template identity<T>();
  }

  DC_INLINE void fold(const Team& team) {
#pragma unroll
    for (T& value : values) value = team.fold<Op>(value);
  }

  DC_INLINE T* partial(const Team& team, uint32 part) const {
    return partials + ((team.tile * team.parts + part) * team.slots() + team.slot) * N;
  }

  DC_INLINE void publish(const Team& team) const {
#pragma unroll
    for (int i = 0; i < N; i++) partial(team, team.part)[i] = values[i];
  }

  DC_INLINE void collect(const Team& team) {
    reset();
#pragma unroll 4
    for (uint32 part = team.member; part < team.parts; part += team.size) {
#pragma unroll
      for (int i = 0; i < N; i++) take(i, partial(team, part)[i]);
    }
  }
};

// Completes folds, and says whether this thread holds them. Whichever block comes last folds the
// partial results of all in a fixed order, so the bits never depend on timing.
template <class... All> DC_INLINE bool finish(const Team& team, uint32* counters, All&... totals) {
#pragma unroll 1
  for (bool complete = team.parts == 1;; complete = true) {
    (totals.fold(team), ...);
    if (complete) return team.member == 0;
    if (team.member == 0) (totals.publish(team), ...);
    if (!last_to_arrive(counters + team.tile, team.parts)) return false;
    (totals.collect(team), ...);
  }
}

// An accumulator that is too long for registers, in shared or global memory.
template <class T> struct Tally {
  T* sums;

  // A warp that agrees on the element sends one sum, rather than 32 updates that would queue.
  // Out of line, since a copy for each round of an unrolled loop takes seconds to compile.
  __device__ __noinline__ void take(int64 i, T x) const {
    const bool together = __activemask() == WHOLE_WARP;
    if (together && __all_sync(WHOLE_WARP, i == __shfl_sync(WHOLE_WARP, i, 0))) {
#pragma unroll
      for (int bit = 1; bit < 32; bit *= 2) {
        x = add(x, by_words(x, [=](uint32 w) { return __shfl_xor_sync(WHOLE_WARP, w, bit); }));
      }
      if (threadIdx.x % 32 != 0) return;
    }
    atomic_add(sums + i, x);
  }
};

// A block's own tally, in shared memory.
template <class T, int N> struct BlockTally : Tally<T> {
  DC_INLINE explicit BlockTally(T (&shared)[N]) : Tally<T>{shared} {
    for (int i = threadIdx.x; i < N; i += THREADS) shared[i] = T{};
    __syncthreads();
  }

  DC_INLINE void add_to(T* sums) const {
    __syncthreads();
    for (int i = threadIdx.x; i < N; i += THREADS) atomic_add(sums + i, this->sums[i]);
  }
};

template <class To, class From> DC_INLINE void convert_in_block(To* to, From* from, int64 count) {
  for (int64 i = threadIdx.x; i < count; i += THREADS) to[i] = convert<To>(from[i]);
}

}  // namespace dc
