#include <algorithm>
#include <random>

#include "runtime/load.h"
#include "serialization/enabled_formats.h"
#include "serialization/files.h"
#include "serialization/ini/nntrainer_tensor.h"
#include "tensor/scalar.h"
#include "test/support/running.h"
#include "test/support/scratch_folder.h"

namespace kvant::core::testing {
namespace {

template <class Number>
std::string stored(const std::vector<Number>& numbers) {
  return {reinterpret_cast<const char*>(numbers.data()), numbers.size() * sizeof(Number)};
}

class NntrainerVariants : public ::testing::Test {
 protected:
  // From half of `typical` to twice that.
  std::vector<float> scales(std::int64_t count, float typical) {
    std::vector<float> list(count);
    for (float& scale : list) scale = typical * (0.5F + static_cast<float>(bits_()) * 0x1.8p-32F);
    return list;
  }
  static std::string halves(const std::vector<float>& list) {
    std::vector<std::uint16_t> narrow(list.size());
    std::transform(list.begin(), list.end(), narrow.begin(), narrow_to_half);
    return stored(narrow);
  }
  static std::string qint4(const Shape& shape, const std::string& scale_bytes) {
    return std::string("\1\0", 2) + std::string((shape.count() + 1) / 2, '\x71') + scale_bytes;
  }
  static QuantizedTensor read(const Shape& shape, const std::string& scale_bytes) {
    const std::string file = qint4(shape, scale_bytes);
    return ini::read_nntrainer_tensor(Bytes::copy_of(file.data(), file.size()), DType::int4, shape);
  }
  static ::testing::AssertionResult refuses(const Shape& shape, const std::vector<float>& list) {
    return fails_with([&] { read(shape, halves(list)); }, "scales of two bytes");
  }
  void load_dense(std::string_view type, int inputs, int units, const std::string& weights) const {
    folder_.write("weights", weights);
    load_model(folder_.write("model", text("[Model]\nsave_path = weights\nmodel_tensor_type = ",
                                           type, "-FP32\n[x]\ntype = input\ninput_shape = ", inputs,
                                           "\n[y]\ntype = fully_connected\nunit = ", units, "\n")));
  }

 private:
  std::mt19937 bits_{1};
  ScratchFolder folder_;
};

TEST_F(NntrainerVariants, HalfScalesAreRefusedWhereTheLengthAddsUp) {
  for (const Shape& shape : {Shape{64}, {1, 95}, {2, 64}, {3, 74}, {2, 3, 8, 64}, {300, 64}}) {
    const std::int64_t rows = shape.rank() > 1 ? shape[-2] : 1;
    for (const float typical : {1e-5F, 1e-3F, 0.02F, 0.1F, 30.0F}) {
      for (int round = 0; round < 20; ++round) {
        EXPECT_TRUE(refuses(shape, scales(2 * rows, typical))) << to_text(shape) << typical;
      }
    }
  }
  EXPECT_TRUE(refuses({4, 128}, scales(8, 0.01F)));  // groups of 64
}

TEST_F(NntrainerVariants, SoAreHalfScalesThatLookLikeUsualFloats) {
  for (const float typical : {0.5F, 1.0F, 2.0F}) {
    EXPECT_TRUE(refuses({8, 64}, scales(16, typical)));
    EXPECT_TRUE(refuses({8, 64}, std::vector<float>(16, typical)));
  }
  EXPECT_TRUE(refuses({1, 64}, {0.5F, 1}));
  EXPECT_TRUE(refuses({3, 64}, {0.01F, 1, 0.02F, 1, 0.015F, 1}));  // groups of zeros
}

TEST_F(NntrainerVariants, FloatScalesOfTheSameLengthOpen) {
  const auto expect_read = [](const std::vector<float>& list) {
    const QuantizedTensor tensor = read({std::ssize(list), 64}, stored(list));
    EXPECT_EQ(tensor.params().scales(), list);
    EXPECT_NO_THROW(ini::write_nntrainer_tensor(tensor));
  };
  for (int round = 0; round < 50; ++round) {
    for (const float typical : {1e-3F, 0.02F, 1.0F}) {
      for (const int rows : {1, 2, 3, 8, 100}) expect_read(scales(rows, typical));
      expect_read(std::vector<float>(16, scales(1, typical)[0]));
    }
    for (const float typical : {1e-6F, 1e-17F, 1e9F, -0.01F}) expect_read(scales(32, typical));
  }
  expect_read({0, 0});
  expect_read({0x1p-60F, 0x1p-58F});
}

TEST_F(NntrainerVariants, KvantWritesNoFileThatItWouldRefuse) {
  const QuantizedTensor tensor(Tensor(DType::int4, {1, 64}),
                               QuantParams::per_axis(0, {bit_cast<float>(0x211f2120U)}, {0}));
  EXPECT_TRUE(fails_with([&] { ini::write_nntrainer_tensor(tensor); }, "save it in a .kvant file"));
}

#ifdef KVANT_WITH_INI

TEST_F(NntrainerVariants, HalfScalesAreRefusedInAModel) {
  const std::string counters(8, '\1');
  const auto refused = [&](int inputs, int units, const std::string& ending) {
    const std::string weights = qint4({inputs, units}, halves(scales(inputs * units / 32, 0.01F)));
    return fails_with(
        [&] { load_dense("QINT4", inputs, units, weights + stored(scales(units, 1)) + ending); },
        "scales of two bytes");
  };
  EXPECT_TRUE(refused(16, 64, ""));
  EXPECT_TRUE(refused(16, 64, counters));
  // The counters make up for the difference.
  EXPECT_TRUE(refused(4, 32, counters));
  EXPECT_TRUE(refused(4, 96, ""));
  const std::string floats = qint4({16, 64}, stored(scales(16, 0.01F)));
  EXPECT_NO_THROW(load_dense("QINT4", 16, 64, floats + stored(scales(64, 1))));
}

TEST_F(NntrainerVariants, QuantizedBiasesAreRefusedWhereTheLengthAddsUp) {
  const auto per_tensor = [](const std::string& codes) {
    return std::string(2, '\0') + codes + stored<float>({0.013F});
  };
  const auto refused = [&](std::string_view type, int units, const std::string& codes) {
    return fails_with([&] { load_dense(type, 1, units, per_tensor(codes) + per_tensor(codes)); },
                      "quantized bias");
  };
  EXPECT_TRUE(refused("QINT8", 2, "\x7f\x3d"));
  EXPECT_TRUE(refused("QINT16", 3, "abcdef"));
  for (const auto& bias : {std::vector<float>{0.3F, 0.1F}, {0, 0}, {0.5F, 0.25F}, {1, -0.1F}}) {
    EXPECT_NO_THROW(load_dense("QINT8", 1, 2, per_tensor("ab") + stored(bias)));
  }
}

#endif

}  // namespace
}  // namespace kvant::core::testing
