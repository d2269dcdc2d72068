// How a model or tensor function runs. Apps include <kvant/kvant.hpp>.
#ifndef KVANT_CPP_SETTINGS_HPP
#define KVANT_CPP_SETTINGS_HPP

#include <kvant/kvant.h>

#include <cstdint>
#include <kvant/cpp/error.hpp>
#include <optional>
#include <string>
#include <utility>

namespace kvant {

// What is left empty comes from the environment, then kvant.ini, then the machine.
struct Settings {
  Settings(std::string backend_name = {}, int thread_count = 0)
      : backend(std::move(backend_name)), threads(thread_count) {}

  std::string backend;  // "auto", "cpu", "cuda" or "reference"
  int threads;
  std::string isa;
  std::optional<bool> blas;  // by default, only on processors such as x86 before AVX2
  std::uint64_t seed = 0;    // of a model's random operators
  std::string cores;         // where runs take place, such as "2,4-7"
};

namespace detail {

inline kvant_settings to_c(const Settings& settings) {
  const kvant_switch on_or_off = settings.blas.value_or(false) ? KVANT_ON : KVANT_OFF;
  return {sizeof(kvant_settings),
          c_text(settings.backend),
          c_text(settings.isa),
          settings.threads,
          settings.blas ? on_or_off : kvant_switch{KVANT_DEFAULT},
          settings.seed,
          c_text(settings.cores)};
}

}  // namespace detail

}  // namespace kvant

#endif
