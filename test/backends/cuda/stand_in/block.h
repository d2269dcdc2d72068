#pragma once

#include <functional>

#include "backends/cuda/kernels/launch.h"

// Runs the threads of a kernel on the CPU, one block at a time.
namespace kvant::core::stand_in {

// Stops the tests: the module did what a GPU does not allow.
[[noreturn]] void misuse(const char* what);
inline void insist(bool holds, const char* otherwise) {
  if (!holds) misuse(otherwise);
}

// Fresh memory holds this, so that reading it changes results.
inline constexpr int garbage = 0xa5;

struct KernelCode {
  const char* type_name;
  std::size_t parameter_bytes;
  bool cooperates;  // whether its threads wait for each other, and so need stacks of their own
  void (*run_thread)(const void* parameters, const cuda::Addresses& addresses);
};

// Each kernel calls this as the module loads.
bool register_kernel(const char* type_name);

struct Grid {
  const KernelCode* code = nullptr;
  const void* parameters = nullptr;
  cuda::Addresses addresses;
  std::uint32_t blocks = 0;
  std::uint32_t threads = 0;
  std::uint32_t shared_bytes = 0;
  std::uint32_t most_shared_bytes = 0;
};

// For one grid at a time.
void run_grid(const Grid& grid);

struct RunningThread {
  std::uint32_t block = 0;
  std::uint32_t thread = 0;
  std::uint8_t* shared_memory = nullptr;
};
extern RunningThread running;

// Runs once all lanes have arrived, on the request of each.
using WarpOperation = void (*)(void* const* requests);
void meet_in_warp(WarpOperation operation, void* request);
void meet_in_block();

// A copy arrives as late as it may, and until then its target holds garbage.
void start_copy(void* to, const void* from, std::size_t size);
void end_copy_group();
void finish_copies(std::size_t unfinished_groups);

// So does a product read its operands.
void start_late(std::function<void()> product);
void finish_late(std::size_t unfinished);

}  // namespace kvant::core::stand_in
