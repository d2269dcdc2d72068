#include "serialization/ini/nntrainer_tensor.h"

#include "serialization/files.h"
#include "test/support/random.h"
#include "test/support/running.h"
#include "test/support/seeds.h"

namespace kvant::core::testing {
namespace {

using namespace std::string_view_literals;

Bytes file_of(std::string_view content) { return Bytes::copy_of(content.data(), content.size()); }

TEST(NntrainerTensor, HasTheHighNibbleFirstAndZeroPointsLast) {
  const std::string_view file = "\0\0\x12\x30\0\0\0\x3f\x05\0\0\0"sv;
  const QuantizedTensor tensor(Tensor::of_ints(DType::uint4, {3}, {1, 2, 3}),
                               QuantParams::per_tensor(0.5F, 5));
  EXPECT_TRUE(identical(ini::read_nntrainer_tensor(file_of(file), DType::uint4, {3}), tensor));
  EXPECT_EQ(as_text(ini::write_nntrainer_tensor(tensor).span()), file);
}

TEST(NntrainerTensor, ChannelsRunAlongTheTypesOwnAxis) {
  Random random(1);
  const Shape shape{1, 3, 5, 7};
  for (const auto& [dtype, axis] : {std::pair{DType::int8, 3},
                                    {DType::uint8, 3},
                                    {DType::uint16, 3},
                                    {DType::int16, 2},
                                    {DType::int4, 2},
                                    {DType::uint4, 2}}) {
    const auto along = [&, type = dtype](int place) {
      return QuantizedTensor(
          random.tensor(type, shape),
          QuantParams::per_axis(place, random.tensor(DType::float32, {shape[place]}).to_floats(),
                                {lowest_code(type) == 0 ? 9 : 0}));
    };
    const QuantizedTensor tensor = along(axis);
    const Bytes file = ini::write_nntrainer_tensor(tensor);
    keep_seed("bin",
              text(std::string(1, static_cast<char>(dtype)), "\4\1\3\5\7", as_text(file.span())));
    EXPECT_TRUE(identical(ini::read_nntrainer_tensor(file, dtype, shape), tensor));
    EXPECT_TRUE(fails_with([&] { ini::write_nntrainer_tensor(along(1)); }, "has one scale, or"));
  }
}

TEST(NntrainerTensor, RefusesWhatDoesNotFit) {
  const auto refuses = [](std::string_view file, DType dtype, std::string_view words) {
    return fails_with([&] { ini::read_nntrainer_tensor(file_of(file), dtype, {2}); }, words);
  };
  EXPECT_TRUE(refuses("\0\0ab\0\0\0"sv, DType::int8, "too short"));
  EXPECT_TRUE(refuses("\0\0ab\0\0\0\x3fx"sv, DType::int8, "takes 8 bytes, but the file has 9"));
  EXPECT_TRUE(refuses("\2\0ab\0\0\0\x3f"sv, DType::int8, "scheme at offset 0 is 2"));
  EXPECT_TRUE(refuses("\0\0a\0\x38"sv, DType::int4, "September 2025"));
  EXPECT_TRUE(refuses("abcd", DType::float16, "float16 are not supported"));
  const QuantizedTensor shifted(Tensor(DType::int8, {2}), QuantParams::per_tensor(1, 3));
  EXPECT_TRUE(fails_with([&] { ini::write_nntrainer_tensor(shifted); }, "has no zero points"));
}

}  // namespace
}  // namespace kvant::core::testing
