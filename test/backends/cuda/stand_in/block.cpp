#include "test/backends/cuda/stand_in/block.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "test/backends/cuda/stand_in/fiber.h"

// Each thread runs as far ahead of the others as its barriers allow, and every other block takes
// its threads in the reverse order. So a missing barrier changes the results.
namespace kvant::core::stand_in {
namespace {

using cuda::warp_size;

enum class Waiting : std::uint8_t { for_warp, for_block, finished };

struct PendingCopy {
  void* to;
  const void* from;
  std::size_t size;
  std::size_t group;
};

void run_threads_forever();

struct GpuThread {
  Fiber fiber{run_threads_forever};
  Waiting waiting = Waiting::finished;
  WarpOperation operation = nullptr;
  void* request = nullptr;
  std::vector<PendingCopy> copies;
  std::size_t copy_groups = 0;
  std::vector<std::function<void()>> products;
};

const Grid* running_grid = nullptr;
std::vector<GpuThread> gpu_threads(256);

GpuThread& this_gpu_thread() { return gpu_threads[running.thread]; }

void wait_as(Waiting waiting) {
  insist(running_grid->code->cooperates, "a kernel of independent threads waits for others");
  this_gpu_thread().waiting = waiting;
  Fiber::suspend();
}

void run_threads_forever() {
  for (;;) {
    running_grid->code->run_thread(running_grid->parameters, running_grid->addresses);
    insist(this_gpu_thread().copies.empty(), "a thread ends before its copies have arrived");
    insist(this_gpu_thread().products.empty(), "a thread ends before its products");
    wait_as(Waiting::finished);
  }
}

std::uint32_t in_turn(std::uint32_t turn, std::uint32_t count) {
  return running.block % 2 == 0 ? turn : count - 1 - turn;
}

// Until the warp reaches a barrier of the block, or its end.
Waiting run_warp(std::uint32_t warp) {
  const GpuThread* lanes = &gpu_threads[std::size_t{warp} * warp_size];
  for (;;) {
    for (std::uint32_t turn = 0; turn < warp_size; ++turn) {
      running.thread = warp * warp_size + in_turn(turn, warp_size);
      this_gpu_thread().operation = nullptr;
      this_gpu_thread().fiber.resume();
    }
    void* requests[warp_size];
    for (int lane = 0; lane < warp_size; ++lane) {
      insist(lanes[lane].waiting == lanes[0].waiting && lanes[lane].operation == lanes[0].operation,
             "the lanes of a warp wait for different things");
      requests[lane] = lanes[lane].request;
    }
    if (lanes[0].waiting != Waiting::for_warp) return lanes[0].waiting;
    if (lanes[0].operation != nullptr) lanes[0].operation(requests);
  }
}

void run_cooperating_block(const Grid& grid) {
  const std::uint32_t warps = grid.threads / warp_size;
  for (Waiting first = Waiting::for_block; first != Waiting::finished;) {
    first = run_warp(in_turn(0, warps));
    for (std::uint32_t turn = 1; turn < warps; ++turn) {
      insist(run_warp(in_turn(turn, warps)) == first, "only some warps reach a barrier");
    }
  }
}

}  // namespace

RunningThread running;

void misuse(const char* what) {
  std::fprintf(stderr, "CUDA stand-in: %s\n", what);
  std::abort();
}

void run_grid(const Grid& grid) {
  insist(grid.blocks > 0 && grid.blocks <= INT32_MAX && grid.threads <= gpu_threads.size() &&
             grid.threads % warp_size == 0 && grid.shared_bytes <= grid.most_shared_bytes,
         "a launch is past the device's limits");
  // Of the exact size, so that AddressSanitizer finds its end.
  std::vector<std::uint8_t> shared(grid.shared_bytes);
  running_grid = &grid;
  running.shared_memory = shared.data();
  for (std::uint32_t turn = 0; turn < grid.blocks; ++turn) {
    running.block = grid.blocks - 1 - turn;
    std::fill(shared.begin(), shared.end(), garbage);
    if (grid.code->cooperates) {
      run_cooperating_block(grid);
      continue;
    }
    for (running.thread = 0; running.thread < grid.threads; ++running.thread) {
      grid.code->run_thread(grid.parameters, grid.addresses);
    }
  }
  running = {};
  running_grid = nullptr;
}

void meet_in_warp(WarpOperation operation, void* request) {
  this_gpu_thread().operation = operation;
  this_gpu_thread().request = request;
  wait_as(Waiting::for_warp);
}

void meet_in_block() { wait_as(Waiting::for_block); }

void start_copy(void* to, const void* from, std::size_t size) {
  insist(
      (reinterpret_cast<std::uintptr_t>(to) | reinterpret_cast<std::uintptr_t>(from)) % size == 0,
      "an asynchronous copy is misaligned");
  std::memset(to, garbage, size);
  GpuThread& thread = this_gpu_thread();
  thread.copies.push_back({to, from, size, thread.copy_groups});
}

void end_copy_group() { ++this_gpu_thread().copy_groups; }

void finish_copies(std::size_t unfinished_groups) {
  GpuThread& thread = this_gpu_thread();
  std::erase_if(thread.copies, [&](const PendingCopy& copy) {
    const bool is_due = copy.group + unfinished_groups < thread.copy_groups;
    if (is_due) std::memcpy(copy.to, copy.from, copy.size);
    return is_due;
  });
}

void start_late(std::function<void()> product) {
  this_gpu_thread().products.push_back(std::move(product));
}

void finish_late(std::size_t unfinished) {
  auto& products = this_gpu_thread().products;
  for (; products.size() > unfinished; products.erase(products.begin())) products.front()();
}

}  // namespace kvant::core::stand_in
