#include <glob.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>

#include "runtime/load.h"
#include "serialization/files.h"
#include "serialization/onnx/tensor_reader.h"
#include "tensor/elements.h"
#include "test/support/running.h"

// ONNX's own test cases, from Debian's libonnx-testdata.
namespace kvant::core::testing {
namespace {

std::vector<std::string> paths_matching(const std::string& pattern) {
  glob_t found = {};
  glob(pattern.c_str(), 0, nullptr, &found);
  std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
  globfree(&found);
  return paths;
}

// In their stored types, where the reader would widen halves.
std::vector<Tensor> numbered_tensors(const std::string& start) {
  std::vector<Tensor> tensors;
  for (std::string path; access((path = text(start, tensors.size(), ".pb")).c_str(), R_OK) == 0;) {
    const Bytes file = read_file(path);
    const Tensor wide = onnx::TensorReader(file, "").read(as_text(file.span())).values;
    const DType dtype = onnx::stored_type(onnx::parse_tensor(as_text(file.span())).type);
    tensors.push_back(dtype == DType::float16 ? quantize(wide, dtype, {}).codes() : wide);
  }
  return tensors;
}

// With the tolerances of ONNX's own runner.
::testing::AssertionResult meets_standard(const Tensor& actual, const Tensor& expected) {
  if (!is_float(expected.dtype()) || actual.dtype() != expected.dtype() ||
      actual.shape() != expected.shape()) {
    return identical(actual, expected);
  }
  for (std::int64_t i = 0; i < expected.count(); ++i) {
    const float got = load_float(actual.dtype(), actual.data(), i);
    const float wanted = load_float(expected.dtype(), expected.data(), i);
    const bool is_close =
        is_finite(wanted) && std::abs(got - wanted) <= 1e-7 + 1e-3 * std::abs(wanted);
    if (!is_close && got != wanted && !(is_nan(got) && is_nan(wanted))) {
      return ::testing::AssertionFailure()
             << "element " << i << " is " << got << ", not " << wanted;
    }
  }
  return ::testing::AssertionSuccess();
}

// Returns false if the model is refused.
bool run_standard_case(const std::string& path) {
  std::shared_ptr<const Model> model;
  try {
    model = load_model(path);
  } catch (const Error& error) {
    EXPECT_EQ(error.fault(), Fault::unsupported) << error.what();
    return false;
  }
  Runner runner(model, Settings{.threads = 1});
  for (const std::string& data : paths_matching(folder_of(path) + "/test_data_set_*")) {
    const std::vector<Tensor> expected = numbered_tensors(data + "/output_");
    const auto actual = runner.run_on(numbered_tensors(data + "/input_"));
    EXPECT_EQ(actual.size(), expected.size()) << data;
    for (std::size_t i = 0; i < actual.size() && i < expected.size(); ++i) {
      EXPECT_TRUE(meets_standard(actual[i].codes(), expected[i])) << data << ", output " << i;
    }
  }
  return true;
}

TEST(OnnxStandard, EachCasePassesOrIsRefused) {
  const auto paths = paths_matching("/usr/share/libonnx-testdata/data/*/*/model.onnx");
  if (paths.empty()) GTEST_SKIP() << "libonnx-testdata is not installed";
  int ran = 0;
  for (const std::string& path : paths) ran += run_standard_case(path) ? 1 : 0;
  std::printf("%d of %zu cases ran; the others were refused\n", ran, paths.size());
  EXPECT_GT(2 * ran, std::ssize(paths));
}

}  // namespace
}  // namespace kvant::core::testing
