#include "image/frame.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cmath>

#include "test/support/random.h"
#include "test/support/running.h"

namespace kvant::core::testing {
namespace {

// Bytes that end at a page which cannot be read.
std::shared_ptr<std::uint8_t> fenced_noise(Random& random, std::size_t size) {
  const std::size_t page = sysconf(_SC_PAGESIZE);
  const std::size_t usable = round_up(size, page);
  auto* start = static_cast<std::uint8_t*>(
      mmap(nullptr, usable + page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(start + usable, page, PROT_NONE);
  for (std::size_t i = 1; i <= size; ++i) start[usable - i] = random.integer(0, 255);
  return {start + usable - size, [=](std::uint8_t*) { munmap(start, usable + page); }};
}

// A frame of noise, and a plain float64 account of its colours.
class NoiseFrame {
 public:
  NoiseFrame(Random& random, PixelFormat format, int width, int height)
      : frame{format, static_cast<ColorSpace>(random.integer(0, 3)), width, height} {
    constexpr int pixel_bytes[] = {3, 3, 4, 4, 1, 2, 2, 1, 1, 1};
    const int planes = format == PixelFormat::i420 ? 3 : (format >= PixelFormat::nv12 ? 2 : 1);
    for (int i = 0; i < planes; ++i) {
      const std::size_t row = i == 0 ? width * pixel_bytes[static_cast<int>(format)]
                                     : (width + 1) / 2 * (planes == 2 ? 2 : 1);
      const std::size_t stride = row + random.integer(0, 5);
      const std::size_t size = stride * ((i == 0 ? height : (height + 1) / 2) - 1) + row;
      frame.planes[i] = {(memory_[i] = fenced_noise(random, size)).get(), size, stride};
    }
  }

  // At a position in pixels from the top left corner.
  std::array<double, 3> color(double x, double y, const Rect& region) const {
    std::array<double, 3> c{};
    for (int i = 0; i < 3; ++i) c[i] = interpolated(i, x, y, region);
    if (frame.format < PixelFormat::yuyv) return c;
    const bool bt709 = frame.color_space >= ColorSpace::bt709_limited;
    const bool full = static_cast<int>(frame.color_space) % 2 == 1;
    const double luma = full ? c[0] : (c[0] - 16) * 255 / 219;
    const double u = (c[1] - 128) * (full ? 1 : 255.0 / 224);
    const double v = (c[2] - 128) * (full ? 1 : 255.0 / 224);
    c = bt709 ? std::array{luma + 1.5748 * v, luma - 0.187324 * u - 0.468124 * v, luma + 1.8556 * u}
              : std::array{luma + 1.402 * v, luma - 0.344136 * u - 0.714136 * v, luma + 1.772 * u};
    for (double& value : c) value = clamped(value, 0.0, 255.0);
    return c;
  }

  Frame frame;

 private:
  double sample(int i, int x, int y) const {
    const auto at = [&](int plane, int offset) {
      return frame.planes[plane].data[y * frame.planes[plane].stride + offset];
    };
    switch (frame.format) {
      case PixelFormat::rgb:
        return at(0, x * 3 + i);
      case PixelFormat::bgr:
        return at(0, x * 3 + 2 - i);
      case PixelFormat::rgba:
        return at(0, x * 4 + i);
      case PixelFormat::bgra:
        return at(0, x * 4 + 2 - i);
      case PixelFormat::grey:
        return at(0, x);
      case PixelFormat::yuyv:
        return at(0, i == 0 ? x * 2 : x * 4 + i * 2 - 1);
      case PixelFormat::uyvy:
        return at(0, i == 0 ? x * 2 + 1 : x * 4 + i * 2 - 2);
      case PixelFormat::nv12:
        return i == 0 ? at(0, x) : at(1, x * 2 + i - 1);
      case PixelFormat::nv21:
        return i == 0 ? at(0, x) : at(1, x * 2 + 2 - i);
      default:
        return at(i, x);
    }
  }

  double interpolated(int i, double x, double y, const Rect& region) const {
    const int across = i > 0 && frame.format >= PixelFormat::yuyv ? 2 : 1;
    const int down = i > 0 && frame.format >= PixelFormat::nv12 ? 2 : 1;
    const int last_x = (region.x + region.width - 1) / across;
    const int last_y = (region.y + region.height - 1) / down;
    const int first_x = region.x / across;
    const int first_y = region.y / down;
    x = clamped<double>(x / across - 0.5, first_x, last_x);
    y = clamped<double>(y / down - 0.5, first_y, last_y);
    const auto left = static_cast<int>(x);
    const auto top = static_cast<int>(y);
    const auto along = [&](int row) {
      return std::lerp(sample(i, left, row), sample(i, min(left + 1, last_x), row), x - left);
    };
    return std::lerp(along(top), along(min(top + 1, last_y)), y - top);
  }

  std::array<std::shared_ptr<std::uint8_t>, 3> memory_;
};

struct WrittenFrame {
  std::vector<float> reals;
  Ints codes;
  FrameMapping mapping;
};

WrittenFrame written(const Frame& frame, const FrameOptions& options, const TensorType& type) {
  const Tensor tensor(type.dtype, type.shape);
  const FrameMapping mapping = write_frame(frame, options, type, tensor.data());
  return {dequantize({tensor, type.quant}).to_floats(),
          is_float(type.dtype) ? Ints() : tensor.to_ints(), mapping};
}

TEST(Frames, MatchFloat64InEveryFormatFitAndLayout) {
  Random random(1);
  for (int round = 0; round < 300; ++round) {
    const auto format = static_cast<PixelFormat>(round % 10);
    const bool pairs = format == PixelFormat::yuyv || format == PixelFormat::uyvy;
    const int width = random.pick({1, 2, 3, 17, 40, 90, 300}) * (pairs ? 2 : 1);
    const NoiseFrame source(random, format, width, random.pick({1, 2, 9, 30}));
    FrameOptions options{
        .fit = static_cast<Fit>(random.integer(0, 2)),
        .layout = random.pick({PictureLayout::channels_last, PictureLayout::channels_first}),
        .region = {0, 0, width, source.frame.height},
        .mean = {10, 20, 30},
        .deviation = {50, 60, -70},
        .padding = 114,
        .bgr = random.flip(),
        .batch_index = 1};
    if (random.flip())
      options.region = {width / 3, source.frame.height / 2, (width + 1) / 2,
                        (source.frame.height + 2) / 3};
    const Rect& region = options.region;
    const int columns = random.pick({1, 7, 20, 64, 261, 325});
    const int rows = random.pick({1, 6, 11});
    const bool last = options.layout == PictureLayout::channels_last;
    const Shape shape = last ? Shape{2, rows, columns, 3} : Shape{2, 3, rows, columns};
    const WrittenFrame result = written(source.frame, options, {DType::float32, shape});
    for (int i = 0; i < rows * columns * 3; ++i) {
      const int channel = last ? i % 3 : i / (rows * columns);
      const int pixel = last ? i / 3 : i % (rows * columns);
      const int row = pixel / columns;
      const double x = (pixel % columns + 0.5) * result.mapping.scale_x + result.mapping.offset_x;
      const double y = (row + 0.5) * result.mapping.scale_y + result.mapping.offset_y;
      const bool inside = x > region.x && x < region.x + region.width && y > region.y &&
                          y < region.y + region.height;
      const double expected =
          inside ? source.color(x, y, region)[options.bgr ? 2 - channel : channel] : 114;
      // Rows are blended in 256ths: half a level for each component, which the matrix may amplify.
      ASSERT_NEAR(
          result.reals[rows * columns * 3 + i] * options.deviation[channel] + options.mean[channel],
          expected, format < PixelFormat::yuyv ? 0.51 : 1.65)
          << "round " << round;
      ASSERT_EQ(result.reals[i], 0);
    }
  }
}

TEST(Frames, GiveBytesThatAreTheirFloatsRounded) {
  Random random(4);
  for (int round = 0; round < 200; ++round) {
    const NoiseFrame source(random, static_cast<PixelFormat>(round % 10), random.pick({2, 90, 700}),
                            5);
    const std::int64_t columns = random.pick({5, 64, 130, 330});
    const Shape shape = random.flip() ? Shape{1, 4, columns, 3} : Shape{1, 3, 4, columns};
    FrameOptions options{
        .fit = static_cast<Fit>(random.integer(0, 2)), .padding = 114.5F, .bgr = random.flip()};
    const Ints as_pixels = written(source.frame, options, {DType::int8, shape}).codes;
    options.deviation = {1, 1, 1};
    const std::vector<float> pixels = written(source.frame, options, {DType::float32, shape}).reals;
    options.deviation = {0.5F, 0.5F, 0.5F};
    const Ints doubled = written(source.frame, options, {DType::uint8, shape}).codes;
    for (std::size_t i = 0; i < pixels.size(); ++i) {
      ASSERT_EQ(as_pixels[i], std::lrint(pixels[i]) - 128) << "round " << round;
      ASSERT_EQ(doubled[i], min(std::lrint(2 * pixels[i]), 255L)) << "round " << round;
    }
  }
}

TEST(Frames, MapTheModelsPixelsBackToTheFrame) {
  const std::vector<std::uint8_t> pixels(200 * 100);
  const Frame frame{PixelFormat::grey, {}, 200, 100, {{{pixels.data(), pixels.size()}}}};
  const auto mapping = [&](Fit fit) {
    const FrameMapping m = written(frame, {fit}, {DType::uint8, {1, 20, 20, 3}}).mapping;
    return std::vector{m.scale_x, m.scale_y, m.offset_x, m.offset_y};
  };
  EXPECT_EQ(mapping(Fit::stretch), (std::vector<float>{10, 5, 0, 0}));
  EXPECT_EQ(mapping(Fit::crop), (std::vector<float>{5, 5, 50, 0}));
  EXPECT_EQ(mapping(Fit::letterbox), (std::vector<float>{10, 10, 0, -50}));
}

TEST(Frames, NormalizeAndQuantizeForTheInput) {
  const std::uint8_t pixels[] = {0, 51, 255, 200, 200, 200};
  const Frame frame{PixelFormat::rgb, {}, 2, 1, {{{pixels, 6}}}};
  const Shape shape{1, 1, 2, 3};
  const QuantParams params = QuantParams::per_tensor(0.01F, 5);
  EXPECT_EQ(written(frame, {}, {DType::uint8, shape, params}).codes,
            (Ints{0, 51, 255, 200, 200, 200}));
  EXPECT_EQ(written(frame, {}, {DType::int8, shape, params}).codes,
            (Ints{-128, -77, 127, 72, 72, 72}));
  EXPECT_EQ(written(frame, {}, {DType::int16, shape, params}).codes,
            (Ints{5, 25, 105, 83, 83, 83}));
  EXPECT_EQ(written(frame, {}, {DType::int32, {1, 1, 2, 1}}).codes, (Ints{59, 200}));
  EXPECT_NEAR(written(frame, {}, {DType::float16, shape}).reals[1], 0.2, 1e-4);
  EXPECT_NEAR(written(frame, {}, {DType::bfloat16, shape}).reals[1], 0.2, 1e-3);
  EXPECT_NEAR(written(frame, {}, {DType::float64, shape}).reals[1], 0.2, 1e-7);
  const FrameOptions options{.mean = {100, 100, 100}, .deviation = {100, 100, 100}};
  EXPECT_EQ(written(frame, options, {DType::int8, shape, params}).codes,
            (Ints{-95, -44, 127, 105, 105, 105}));
}

TEST(Frames, TakePlanesThatFollowEachOther) {
  Random random(2);
  const auto buffer = fenced_noise(random, 72);
  const TensorType type{DType::uint8, {1, 5, 5, 3}};
  for (const PixelFormat format : {PixelFormat::nv12, PixelFormat::i420}) {
    const Frame whole{format, {}, 8, 6, {{{buffer.get(), 72}}}};
    Frame apart{format, {}, 8, 6, {{{buffer.get(), 48}, {buffer.get() + 48, 24}}}};
    if (format == PixelFormat::i420) apart.planes[2] = {buffer.get() + 60, 12};
    EXPECT_EQ(written(whole, {}, type).codes, written(apart, {}, type).codes);
  }
}

TEST(Frames, AreRefusedBeforeAnyByteIsRead) {
  Random random(3);
  const auto fence = fenced_noise(random, 0);
  const auto refused = [&](PixelFormat format, int width, std::size_t bytes, std::size_t stride,
                           const char* words, const FrameOptions& options = {},
                           const Shape& shape = {1, 4, 4, 3}) {
    const Frame frame{format, {}, width, 4, {{{fence.get(), bytes, stride}}}};
    EXPECT_TRUE(fails_with([&] { written(frame, options, {DType::float32, shape}); }, words));
  };
  refused(PixelFormat::rgb, 4, 47, 0, "47 bytes do not hold 4 rows");
  refused(PixelFormat::rgb, 4, 48, 11, "stride is 11");
  refused(PixelFormat::rgb, 4, 48, SIZE_MAX / 3 + 1, "do not hold");
  refused(PixelFormat::rgb, 0, 48, 0, "0x4");
  refused(PixelFormat::yuyv, 3, 48, 0, "even width");
  refused(PixelFormat::nv12, 4, 23, 0, "plane 1");
  refused(PixelFormat::i420, 4, 23, 0, "plane 2");
  refused(PixelFormat::rgb, 4, 48, 0, "region", {.region = {1, 0, 4, 4}});
  refused(PixelFormat::rgb, 4, 48, 0, "deviation", {.mean = {1, 1, 1}});
  refused(PixelFormat::rgb, 4, 48, 0, "batch of 1", {.batch_index = 1});
  refused(PixelFormat::rgb, 4, 48, 0, "cannot fill", {}, {1, 4, 4, 2});
}

}  // namespace
}  // namespace kvant::core::testing
