#include <glob.h>
#include <unistd.h>

#include <cmath>
#include <cstdio>
#include <fstream>
#include <iterator>
#include <set>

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
    // NumPy has no bfloat16, so old releases store its bits.
    if (dtype == DType::uint16 && start.find("BFLOAT16") != std::string::npos) {
      tensors.emplace_back(DType::bfloat16, wide.shape(), wide.bytes());
      continue;
    }
    tensors.push_back(dtype != wide.dtype() ? quantize(wide, dtype, {}).codes() : wide);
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

// With `scales`, these two expect the corners to be aligned with a length that is no integer. ONNX
// Runtime aligns them with the output's length and so do we; these are its results.
std::optional<Tensor> onnx_runtime_result(const std::string& name) {
  if (name == "test_resize_downsample_scales_linear_align_corners")
    return floats({1, 1, 1, 2}, {1, 4});
  if (name == "test_resize_downsample_scales_cubic_align_corners")
    return floats({1, 1, 3, 3}, {1, 2.5, 4, 7, 8.5, 10, 13, 14.5, 16});
  // These expect truncation, where the specification now asks for the nearest.
  if (name.find("FLOAT_to_BFLOAT16") != std::string::npos) {
    const Ints bits = {0x3ef5, 0x3ef6, 0x3f00, 0x3f52, 0x3ef1, 0x3f51,
                       0x3e58, 0x3f39, 0x7fc0, 0x7f80, 0x7f80, 0xff80};
    return Tensor(DType::bfloat16, {3, 4}, Tensor::of_ints(DType::uint16, {12}, bits).bytes());
  }
  // This one expects indexes that ignore `output_shape`. Those of ONNX Runtime and PyTorch do not.
  if (name == "test_maxunpool_export_with_output_shape") {
    return floats({1, 1, 5, 5},
                  {0, 0, 0, 0, 0, 5, 0, 6, 0, 0, 0, 0, 0, 7, 0, 8, 0, 0, 0, 0, 0, 0, 0, 0, 0});
  }
  return std::nullopt;
}

// Returns false if the model is refused.
bool run_standard_case(const std::string& path, const std::string& name) {
  std::shared_ptr<const Model> model;
  try {
    model = load_model(path);
  } catch (const Error& error) {
    EXPECT_EQ(error.fault(), Fault::unsupported) << error.what();
    return false;
  }
  Runner runner(model, Settings{.threads = 1});
  for (const std::string& data : paths_matching(folder_of(path) + "/test_data_set_*")) {
    std::vector<Tensor> expected = numbered_tensors(data + "/output_");
    if (const auto other = onnx_runtime_result(name)) expected = {*other};
    std::vector<Tensor> inputs = numbered_tensors(data + "/input_");
    // These declare another shape than they store, for an input of which only the type is read.
    if (name.starts_with("test_castlike") && name.find("BFLOAT16") != std::string::npos)
      inputs[1] = Tensor(inputs[1].dtype(), runner.input_type(1).shape);
    const auto actual = runner.run_on(inputs);
    EXPECT_EQ(actual.size(), expected.size()) << data;
    for (std::size_t i = 0; i < actual.size() && i < expected.size(); ++i) {
      // These expect NumPy's own random numbers, so only the type and the shape can agree.
      if (name.starts_with("test_bernoulli")) {
        EXPECT_EQ(actual[i].codes().dtype(), expected[i].dtype());
        EXPECT_EQ(actual[i].codes().shape(), expected[i].shape());
        continue;
      }
      EXPECT_TRUE(meets_standard(actual[i].codes(), expected[i])) << data << ", output " << i;
    }
  }
  return true;
}

TEST(OnnxStandard, EachCasePassesUnlessItIsKnownToBeRefused) {
  const auto paths = paths_matching("/usr/share/libonnx-testdata/data/*/*/model.onnx");
  if (paths.empty()) GTEST_SKIP() << "libonnx-testdata is not installed";
  std::ifstream list(KVANT_SOURCE_FOLDER "/test/serialization/onnx/refused_standard_cases.txt");
  const std::set<std::string> refused{std::istream_iterator<std::string>(list), {}};
  // The list is for ONNX 1.12. Other releases add cases and change the opsets of old ones.
  const bool list_applies = paths.size() == 1072;
  int ran = 0;
  for (const std::string& path : paths) {
    const std::string folder = folder_of(path);
    const std::string name = folder.substr(folder.rfind('/') + 1);
    const bool runs = run_standard_case(path, name);
    ran += runs ? 1 : 0;
    EXPECT_TRUE(!list_applies || runs != refused.contains(name))
        << name << (runs ? " runs now; take it off the list" : " is refused");
  }
  std::printf("%d of %zu cases ran; the others were refused\n", ran, paths.size());
  EXPECT_GT(2 * ran, std::ssize(paths));
}

}  // namespace
}  // namespace kvant::core::testing
