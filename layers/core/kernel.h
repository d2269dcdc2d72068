#pragma once

#include <functional>
#include <string>

#include "base/bytes.h"
#include "base/cancellation.h"
#include "tensor/shape.h"

namespace kvant::core {

// Where a kernel's operands lie during one run. Inputs and outputs never overlap, but for
// `Traits::updates_in_place`.
struct Buffers {
  const void* const* inputs = nullptr;  // null for one that is left out
  void* const* outputs = nullptr;
  std::byte* scratch = nullptr;  // aligned; other kernels use it between runs

  template <class T = void>
  const T* input(std::size_t index) const {
    return static_cast<const T*>(inputs[index]);
  }
  template <class T = void>
  T* output(std::size_t index = 0) const {
    return static_cast<T*>(outputs[index]);
  }
};

// An array in a kernel's scratch memory.
template <class T>
struct Scratch {
  std::int64_t offset = 0;

  T* in(const Buffers& buffers) const { return reinterpret_cast<T*>(buffers.scratch + offset); }
};

// A layer prepared for certain operands. `run` allocates nothing, and throws only for bad data such
// as an index out of range. It is not called when every output is empty. If it takes many steps for
// each element, it stops early once the run `is_cancelled`.
struct Kernel {
  std::string name;
  std::function<void(const Buffers&)> run;
  std::int64_t scratch_bytes = 0;
  // It took what it needs of a constant input when it was prepared, and may be given null.
  bool keeps_weights = false;
  std::size_t weights_input = 1;
  // After a `run` in place that did not throw, and with its scratch memory as that left it: puts
  // back what it wrote over.
  std::function<void(const Buffers&)> undo;

  template <class T>
  Scratch<T> reserve(std::int64_t count) {
    const Scratch<T> scratch{scratch_bytes};
    scratch_bytes += round_up(count * static_cast<std::int64_t>(sizeof(T)), byte_alignment);
    return scratch;
  }
};

}  // namespace kvant::core
