#pragma once

#include "backends/backend.h"
#include "test/backends/cases.h"

namespace kvant::core::testing {

struct BackendUnderTest {
  std::string name;  // letters, digits and underscores
  std::function<std::unique_ptr<Backend>()> make;
  // The layers that it need not claim. With any other, the reference would only meet itself.
  bool (*may_leave)(const Layer&, const Operands&) = nullptr;
  int rounds = 100;  // for each kind of layer; KVANT_TEST_ROUNDS overrides it
};

inline void PrintTo(const BackendUnderTest& backend, std::ostream* stream) {
  *stream << backend.name;
}  // NOLINT(readability-identifier-naming)

// Compares a backend with the reference, byte for byte, on seeded random layers.
class BackendSuite : public ::testing::TestWithParam<BackendUnderTest> {
 protected:
  static void compare(CaseMaker make_case);
};

}  // namespace kvant::core::testing
