// Kvant for C++17: kvant.h with RAII and exceptions. That header states lifetimes and thread rules.
// Include only this file: those in cpp/ may be rearranged.
#ifndef KVANT_KVANT_HPP
#define KVANT_KVANT_HPP

#include <kvant/kvant.h>

#include <kvant/cpp/quantize.hpp>
#include <kvant/cpp/recognizer.hpp>
#include <kvant/cpp/runner.hpp>
#include <kvant/cpp/tensor_files.hpp>
#include <kvant/cpp/tensor_functions.hpp>
#include <string>

namespace kvant {

inline std::string version() { return kvant_version(); }

}  // namespace kvant

#endif
