// What threads do together: shuffles, votes, atomics, and messages to the host.
namespace dc {

constexpr uint32 WHOLE_WARP = 0xffffffff;

DC_INLINE int thread_number() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}
DC_INLINE int64 block_number() {
  return blockIdx.x + int64(gridDim.x) * (blockIdx.y + int64(gridDim.y) * blockIdx.z);
}
DC_INLINE int lane() { return thread_number() % 32; }

// The lanes of this warp that exist: a block's last warp may be short.
DC_INLINE uint32 warp_mask() {
  const int left = blockDim.x * blockDim.y * blockDim.z - (thread_number() - lane());
  return left < 32 ? (1u << left) - 1 : WHOLE_WARP;
}

// Sends a value of any size through a shuffle of 32-bit words.
template <class T, class Move> DC_INLINE T by_words(T x, Move move) {
  uint32 words[(sizeof(T) + 3) / 4] = {};
  memcpy(words, &x, sizeof x);
#pragma unroll
  for (uint32& word : words) word = move(word);
  memcpy(&x, words, sizeof x);
  return x;
}

// A thread keeps its own value where there is no such lane.
template <class T> DC_INLINE T read_lane(T x, int source) {
  const uint32 mask = warp_mask();
  if (source < 0 || source > 31 || !(mask >> source & 1)) source = lane();
  return by_words(x, [=](uint32 word) { return __shfl_sync(mask, word, source); });
}

template <class T> DC_INLINE T shuffle(T x, int source) { return read_lane(x, source & 31); }
template <class T> DC_INLINE T shuffle_up(T x, int n) { return read_lane(x, lane() - (n & 31)); }
template <class T> DC_INLINE T shuffle_down(T x, int n) { return read_lane(x, lane() + (n & 31)); }
template <class T> DC_INLINE T shuffle_xor(T x, int n) { return read_lane(x, lane() ^ (n & 31)); }
DC_INLINE bool vote_all(bool vote) { return __all_sync(warp_mask(), vote); }
DC_INLINE bool vote_any(bool vote) { return __any_sync(warp_mask(), vote); }
DC_INLINE uint32 vote_ballot(bool vote) { return __ballot_sync(warp_mask(), vote); }

// Any atomic update, as a loop of compare-and-swap on the aligned word that holds the element.
template <class T, class Update> DC_INLINE T atomic_update(T* element, Update update) {
  const int skipped = reinterpret_cast<uint64>(element) % sizeof(Word<T>), shift = 8 * skipped;
  Word<T>* word = reinterpret_cast<Word<T>*>(reinterpret_cast<char*>(element) - skipped);
  for (Word<T> seen = atomicOr(word, Word<T>(0));;) {
    const Bits<T> old = Bits<T>(seen >> shift);
    const Word<T> change = old ^ bit_cast<Bits<T>>(T(update(bit_cast<T>(old))));
    const Word<T> found = change ? atomicCAS(word, seen, seen ^ change << shift) : seen;
    if (found == seen) return bit_cast<T>(old);
    seen = found;
  }
}

template <class T> constexpr bool is_word = sizeof(T) >= 4 && !is_float<T> && !is_complex<T>;

template <class T> DC_INLINE auto computable(T x) {
  if constexpr (is_half<T>) return widen(x);
  else return x;
}

// Whole integer words have an instruction, which works on `Native`.
#define DC_ATOMIC(name, instruction, Native, updated) \
  template <class T> DC_INLINE T name(T* element, T value) { \
    if constexpr (is_word<T>) { \
      return T(instruction(reinterpret_cast<Native*>(element), Native(value))); \
    } else { \
      const auto b = computable(value); \
      return atomic_update(element, [=](T old) { \
        const auto a = computable(old); \
        return convert<T>(updated); \
      }); \
    } \
  }

DC_ATOMIC(atomic_add, atomicAdd, Word<T>, add(a, b))
DC_ATOMIC(atomic_min, atomicMin, T, minimum(a, b))
DC_ATOMIC(atomic_max, atomicMax, T, maximum(a, b))
DC_ATOMIC(atomic_and, atomicAnd, Word<T>, a & b)
DC_ATOMIC(atomic_or, atomicOr, Word<T>, a | b)
DC_ATOMIC(atomic_xor, atomicXor, Word<T>, a ^ b)

DC_INLINE float atomic_add(float* element, float value) { return atomicAdd(element, value); }
#if __CUDA_ARCH__ >= 600
DC_INLINE double atomic_add(double* element, double value) { return atomicAdd(element, value); }
#endif

// Each part is atomic, which is all that a sum needs.
template <class T> DC_INLINE Complex<T> atomic_add(Complex<T>* element, Complex<T> value) {
  return {atomic_add(&element->re, value.re), atomic_add(&element->im, value.im)};
}

template <class T> DC_INLINE T atomic_exchange(T* element, T value) {
  if constexpr (sizeof(T) < 4) {
    return atomic_update(element, [=](T) { return value; });
  } else {
    return bit_cast<T>(atomicExch(reinterpret_cast<Word<T>*>(element), bit_cast<Word<T>>(value)));
  }
}

template <class T> DC_INLINE T atomic_cas(T* element, T expected, T value) {
  const Bits<T> wanted = bit_cast<Bits<T>>(expected);
  if constexpr (sizeof(T) < 4) {
    return atomic_update(element, [=](T old) {
      return bit_cast<Bits<T>>(old) == wanted ? value : old;
    });
  } else {
    Word<T>* word = reinterpret_cast<Word<T>*>(element);
    return bit_cast<T>(atomicCAS(word, wanted, bit_cast<Word<T>>(value)));
  }
}

// Prints and failed assertions travel as raw values, for Python to format: see messages.py.
// A trap would leave the process unable to use the GPU again.
struct alignas(16) Log {
  struct alignas(16) Cell { char bytes[16]; };
  struct Sender { int32 site, thread; int64 block; };

  uint32 failed, printed;
  uint32 capacity, cells;  // messages after the failure's, and cells in each

  template <class... Values> DC_INLINE void write(uint32 slot, int site, Values... values) {
    Cell* cell = reinterpret_cast<Cell*>(this + 1) + slot * cells;
    *reinterpret_cast<Sender*>(cell) = {site, thread_number(), block_number()};
    ((*reinterpret_cast<Values*>(++cell) = values), ...);
  }

  template <class... Values> DC_INLINE void fail(int site, Values... values) {
    if (atomicExch(&failed, 1u) == 0) write(0, site, values...);
  }

  template <class... Values> DC_INLINE void print(int site, Values... values) {
    const uint32 earlier = atomicAdd(&printed, 1u);
    if (earlier < capacity) write(1 + earlier, site, values...);
  }
};

}  // namespace dc
