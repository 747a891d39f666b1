// Runs a grid: its blocks one after another in a changing order, and a block's threads as fibers.
#include <setjmp.h>
#include <ucontext.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <numeric>
#include <random>
#include <vector>

struct uint3 { unsigned x, y, z; };
extern "C" { uint3 threadIdx, blockIdx, blockDim, gridDim; }

namespace {

enum State { READY, AT_BARRIER, AT_EXCHANGE, AT_ACTIVE_MASK, DONE };

struct Thread {
  jmp_buf resume;
  bool made;
  State state;
  unsigned mask, value, received[32];
  void* site;
};

constexpr size_t STACK_BYTES = 1 << 20;
constexpr uint64_t GUARD = 0x4755415244a5c3e1;  // as in memory.py

Thread threads[1024], *current;
jmp_buf scheduler;
void (*entry)(const void*);
const void* parameter;
const char* fault;
std::minstd_rand shuffler;

void wait(State state) {
  current->state = state;
  if (!_setjmp(current->resume)) _longjmp(scheduler, 1);
}

void fail(const char* why) {
  fault = why;
  _longjmp(scheduler, 1);
}

void live() {
  for (;;) {
    entry(parameter);
    wait(DONE);
  }
}

void run(int number) {
  static char* stacks = static_cast<char*>(malloc(1024 * STACK_BYTES));
  current = &threads[number];
  threadIdx = {number % blockDim.x, number / blockDim.x % blockDim.y, number / blockDim.x / blockDim.y};
  if (_setjmp(scheduler)) return;
  if (current->made) _longjmp(current->resume, 1);
  current->made = true;
  static ucontext_t context;
  getcontext(&context);
  context.uc_stack.ss_sp = stacks + number * STACK_BYTES;
  context.uc_stack.ss_size = STACK_BYTES;
  makecontext(&context, live, 0);
  setcontext(&context);
}

// Lets go of one group of lanes that wait for each other, if all of them have come.
bool release(Thread* warp, int lanes) {
  for (State state : {AT_EXCHANGE, AT_ACTIVE_MASK}) {
    for (Thread* first = warp; first < warp + lanes; first++) {
      if (first->state != state) continue;
      unsigned here = 0, alive = 0, values[32];
      std::fill(values, values + 32, 0xffffffff);
      for (int lane = 0; lane < lanes; lane++) {
        const Thread& other = warp[lane];
        const bool same = state == AT_EXCHANGE ? other.mask == first->mask : other.site == first->site;
        if (other.state == state && same) here |= 1u << lane, values[lane] = other.value;
        if (other.state != DONE) alive |= 1u << lane;
      }
      if (state == AT_EXCHANGE && here != (first->mask & alive)) continue;
      for (int lane = 0; lane < lanes; lane++) {
        if (!(here >> lane & 1)) continue;
        std::copy(values, values + 32, warp[lane].received);
        warp[lane].state = READY, warp[lane].mask = here;
      }
      return true;
    }
  }
  return false;
}

// A warp goes as far as it can before the next one starts, which shows up a missing barrier.
void run_warp(int first, int lanes) {
  for (bool moved = true; moved && !fault;) {
    moved = false;
    for (int number = first; number < first + lanes && !fault; number++) {
      if (threads[number].state == READY) run(number), moved = true;
    }
    moved = moved || release(threads + first, lanes);
  }
}

void run_block(int count) {
  std::vector<int> warps((count + 31) / 32);
  std::iota(warps.begin(), warps.end(), 0);
  for (int number = 0; number < count; number++) threads[number].state = READY;
  for (bool waiting = true; waiting && !fault;) {
    std::shuffle(warps.begin(), warps.end(), shuffler);
    for (int warp : warps) run_warp(32 * warp, std::min(32, count - 32 * warp));
    unsigned votes = 0;
    waiting = false;
    for (Thread* one = threads; one < threads + count && !fault; one++) {
      if (one->state == AT_BARRIER) votes |= one->value, waiting = true, one->state = READY;
      else if (one->state != DONE) fault = "a warp waits for lanes that never come";
    }
    for (int number = 0; number < count; number++) threads[number].value = votes;
  }
}

void check(uintptr_t address, size_t size) {
  for (uintptr_t word = address & ~7ul; word < address + size; word += 8) {
    if (word < 4096 || *reinterpret_cast<uint64_t*>(word) == GUARD) fail("an access out of bounds");
  }
}

}  // namespace

extern "C" {

// Gives the fault that stopped it, if any.
const char* emulator_launch(void (*kernel)(const void*), const void* argument, const uint3* sizes) {
  entry = kernel, parameter = argument, gridDim = sizes[0], blockDim = sizes[1], fault = nullptr;
  std::vector<unsigned> blocks(size_t(gridDim.x) * gridDim.y * gridDim.z);
  std::iota(blocks.begin(), blocks.end(), 0);
  std::shuffle(blocks.begin(), blocks.end(), shuffler);
  for (unsigned block : blocks) {
    blockIdx = {block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y};
    run_block(blockDim.x * blockDim.y * blockDim.z);
  }
  if (fault) for (Thread& one : threads) one.made = false;
  return fault;
}

void emulator_pause() { wait(READY); }

const unsigned* emulator_exchange(unsigned mask, unsigned value) {
  current->mask = mask, current->value = value;
  wait(AT_EXCHANGE);
  return current->received;
}

int __syncthreads_or(int vote) {
  current->value = vote != 0;
  wait(AT_BARRIER);
  return current->value;
}

unsigned __activemask() {
  current->site = __builtin_return_address(0);
  wait(AT_ACTIVE_MASK);
  return current->mask;
}

// What g++ calls from code that it compiled with -fsanitize.
#define ACCESS(size) \
  void __asan_load##size##_noabort(uintptr_t address) { check(address, size); } \
  void __asan_store##size##_noabort(uintptr_t address) { check(address, size); }
ACCESS(1) ACCESS(2) ACCESS(4) ACCESS(8) ACCESS(16)
void __asan_loadN_noabort(uintptr_t address, size_t size) { check(address, size); }
void __asan_storeN_noabort(uintptr_t address, size_t size) { check(address, size); }
void __asan_handle_no_return() {}
void __asan_before_dynamic_init(const char*) {}
void __asan_after_dynamic_init() {}

#define UNDEFINED(name) void __ubsan_handle_##name() { fail("undefined behaviour: " #name); }
UNDEFINED(add_overflow) UNDEFINED(sub_overflow) UNDEFINED(mul_overflow) UNDEFINED(negate_overflow)
UNDEFINED(divrem_overflow) UNDEFINED(shift_out_of_bounds) UNDEFINED(out_of_bounds)
void __ubsan_handle_type_mismatch_v1() { fail("a misaligned access"); }

}  // extern "C"
