#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "test/backends/cuda/host.h"

namespace kvant::core::stand_in {

// The machine that the stand-in pretends to be, and what has been asked of it. By default it is an
// Orin with so few multiprocessors that small products get large tiles.
struct Machine {
  int driver_version = 12060;  // 0: none
  int devices = 1;
  int architecture = 87;
  int code_architecture = 80;  // 0: the module has no code for it
  int multiprocessors = 2;
  bool integrated = true;
  std::int64_t free_bytes = INT64_MAX;
  // That many calls succeed, and the next fails. Negative: none fails.
  std::int64_t calls_before_failure = -1;
  bool has_shut_down = false;  // as a driver does at exit: every call fails
  std::string faulty_kernel;   // the type of one that stores one wrong bit

  std::int64_t graph_launches = 0;
  std::int64_t bytes_to_device = 0;
  std::int64_t bytes_to_host = 0;
  std::int64_t live_objects = 0;     // allocations, streams and graphs
  std::vector<std::string> kernels;  // the types of those that were launched or added to graphs
};

}  // namespace kvant::core::stand_in

extern "C" [[gnu::visibility("default")]] const kvant::core::testing::CudaHost*
kvant_stand_in_host();
extern "C" [[gnu::visibility("default")]] kvant::core::stand_in::Machine* kvant_stand_in_machine();
// The types of all kernels in the module.
extern "C" [[gnu::visibility("default")]] const std::set<std::string>* kvant_stand_in_kernels();
