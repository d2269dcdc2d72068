#pragma once

#include "layers/core/layer.h"
#include "tensor/random_bits.h"

// Random numbers are a function of a key and a counter, so they depend on neither the order of the
// layers nor the threads. Keys come from the same function: a run's from the runner's seed and the
// number of the run, a round's from that and the number of the round, and a layer's from that and
// its `stream`.
namespace kvant::core {

// While it exists, this thread's random layers draw from `key`.
class RandomScope {
 public:
  explicit RandomScope(std::uint64_t key);
  ~RandomScope();
  RandomScope(const RandomScope&) = delete;
  RandomScope& operator=(const RandomScope&) = delete;

  static std::uint64_t current();

 private:
  std::uint64_t outer_;
};

// Floats in the shape that its input lists.
struct RandomNumbers {
  static constexpr std::string_view name = "random_numbers";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;
  enum class Distribution : std::uint8_t {
    uniform,  // multiples of 2^-24, from 0 and below 1
    normal,   // with mean 0 and deviation 1
  };

  Distribution distribution = Distribution::uniform;
  std::int64_t stream = 0;  // layers with the same one draw the same numbers

  // For a seed that a file gives one operator. It is negative, and importers number the others.
  static std::int64_t stream_of_seed(std::uint64_t seed) {
    return -1 - static_cast<std::int64_t>(scrambled(seed) >> 33);
  }

  void fields(Fields& fields);
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
  static Traits traits() { return {.is_random = true}; }
};

// Inputs: float logits [rows, classes], and uniform numbers [rows, samples]. Gives for each number
// the class at which the row's cumulative probability passes it. Logits that are not finite have
// none.
struct Multinomial {
  static constexpr std::string_view name = "multinomial";
  static constexpr Role role = Role::opaque;
  static constexpr bool infers_partly = true;

  void fields(Fields& /*fields*/) {}
  void infer(Operands& operands);
  Kernel reference(const Operands& operands) const;
};

}  // namespace kvant::core
