#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace kvant::core {

// How to run a model. What is left unset is chosen for this machine.
struct Settings {
  std::string backend;  // auto, cpu or reference
  std::string isa;
  int threads = 0;
  std::optional<bool> use_blas;  // for models with no quantized weights
  std::uint64_t seed = 0;        // of random layers
  std::string cores;             // such as "2,4-7"
};

std::uint64_t parse_seed(std::string_view word);
// In order, each once. None for an empty list or "auto".
std::vector<int> parse_cores(std::string_view list);

// Calls `use` with `given`, completed from the environment and then from kvant.ini. Errors, its
// own too, say where such settings came from.
void use_settings(const Settings& given, const std::function<void(const Settings&)>& use);

}  // namespace kvant::core
