#pragma once

#include <gtest/gtest.h>

#include "runtime/settings.h"

namespace kvant::core::testing {

// What every backend owes fake quantization. To run it on another, link `fake_quantize_suite.cpp`
// and name the backend:
//
//   INSTANTIATE_TEST_SUITE_P(Cuda, FakeQuantization, ::testing::Values("cuda"));
//
// The tests are skipped where that backend is unavailable.
class FakeQuantization : public ::testing::TestWithParam<const char*> {
 protected:
  void SetUp() override;
  static Settings settings() { return {.backend = GetParam()}; }
};

}  // namespace kvant::core::testing
