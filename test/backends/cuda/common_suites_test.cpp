#include "runtime/cuda_module.h"
#include "test/backends/backend_suite.h"
#include "test/functions/fake_quantize_suite.h"

namespace kvant::core::testing {

INSTANTIATE_TEST_SUITE_P(Cuda, FakeQuantization, ::testing::Values("cuda"));

INSTANTIATE_TEST_SUITE_P(Cuda, BackendSuite,
                         ::testing::Values(BackendUnderTest{"cuda",
                                                            [] { return make_cuda_backend({}); }}),
                         ::testing::PrintToStringParamName());

}  // namespace kvant::core::testing
