// The pixel loops. They work on strips of columns, so that all their arrays fit on the stack, and
// each is simple enough for the compiler to vectorize.
#include <algorithm>

#include "image/frame_plan.h"

namespace kvant::core {
namespace {

constexpr int widest_vector = 64;
constexpr int strip_columns = 4 * widest_vector;

// `Neighbours` for each column of a strip, in bytes.
struct ColumnTaps {
  std::int32_t offsets[strip_columns];
  float shares[strip_columns];
  int distance;
};

class Strip {
 public:
  Strip(const FramePlan& plan, int first_column, int count)
      : plan_(plan), first_column_(first_column), count_(count) {}

  // A strip that shows no picture is all padding.
  void write(bool shows_picture) {
    const Components& components = plan_.components;
    // A grey input needs only luma.
    const int used = components.is_yuv && plan_.channels == 1 ? 1 : components.count;
    for (int i = 0; i < min(used, 2); ++i) find_taps(components.list[i], taps_[i]);
    for (int row = 0; row < plan_.height; ++row) {
      if (shows_picture && row >= plan_.rows.first_output && row < plan_.rows.end_output) {
        for (int i = 0; i < used;) i += sample(i, row);
        convert_colors(used);
      } else {
        for (auto& channel : pixels_) std::fill_n(channel, count_, plan_.padding);
      }
      store(row);
    }
  }

 private:
  [[gnu::noinline]] void find_taps(const Component& component, ColumnTaps& taps) const {
    for (int x = 0; x < count_; ++x) {
      const Neighbours pair =
          neighbours_of(plan_.columns, component.column_shift, first_column_ + x);
      taps.offsets[x] = pair.first * component.step;
      taps.shares[x] = pair.share;
      taps.distance = pair.distance * component.step;
    }
  }

  // Fills `pixels_[index]`, and for interleaved U and V the next too. Returns how many it filled.
  int sample(int index, int row) {
    const Component& component = plan_.components.list[index];
    const ColumnTaps& taps = taps_[min(index, 1)];
    const Neighbours rows = neighbours_of(plan_.rows, component.row_shift, row);
    const std::uint8_t* top = component.start + rows.first * component.stride;
    const std::uint8_t* bottom = top + rows.distance * component.stride;
    const auto weight = static_cast<std::uint32_t>(round_small(rows.share * whole_row_weight));
    if (taps.distance == 1) {
      gather<std::uint16_t>(top, bottom, taps);
      blend<0, 8>(taps, weight, pixels_[index]);
      return 1;
    }
    if (taps.distance == 2 && index == 1) {
      const int v_first = plan_.components.list[2].start < component.start ? 1 : 0;
      gather<std::uint32_t>(top - v_first, bottom - v_first, taps);
      blend<0, 16>(taps, weight, pixels_[1 + v_first]);
      blend<8, 24>(taps, weight, pixels_[2 - v_first]);
      return 2;
    }
    for (int x = 0, distance = taps.distance; x < count_; ++x) {
      const int at = taps.offsets[x];
      above_[x] = top[at] | top[at + distance] << 16;
      below_[x] = bottom[at] | bottom[at + distance] << 16;
    }
    blend<0, 16>(taps, weight, pixels_[index]);
    return 1;
  }

  // Both neighbours in one load.
  template <class Word>
  void gather(const std::uint8_t* top, const std::uint8_t* bottom, const ColumnTaps& taps) {
    const int count = count_;
#pragma GCC unroll 4
    for (int x = 0; x < count; ++x) {
      std::ptrdiff_t at = taps.offsets[x];
      // Keeps the loop scalar: vectors that are filled lane by lane are slower.
      asm("" : "+r"(at));
      Word upper = 0;
      Word lower = 0;
      std::memcpy(&upper, top + at, sizeof upper);
      std::memcpy(&lower, bottom + at, sizeof lower);
      above_[x] = upper;
      below_[x] = lower;
    }
  }

  // The neighbours are the bytes at these bits of each word. Both are blended downwards at once, in
  // the halves of one integer.
  template <int left_bit, int right_bit>
  void blend(const ColumnTaps& taps, std::uint32_t weight, float* __restrict values) const {
    const auto halves = [](std::uint32_t word) -> std::uint32_t {
      if constexpr (right_bit - left_bit == 8) return (word | word << 8) & 0x00ff00ffU;
      return word >> left_bit & 0x00ff00ffU;
    };
    for (int x = 0, count = count_; x < count; ++x) {
      const std::uint32_t both =
          halves(above_[x]) * (whole_row_weight - weight) + halves(below_[x]) * weight;
      const auto left = static_cast<float>(static_cast<std::int32_t>(both & 0xffffU));
      const auto right = static_cast<float>(static_cast<std::int32_t>(both >> 16));
      values[x] = interpolate(left, right, taps.shares[x]) * (1.0F / whole_row_weight);
    }
  }

  // From `used` components to red, green and blue, or to grey.
  void convert_colors(int used) {
    auto& [first, second, third] = pixels_;
    const YuvMatrix m = plan_.matrix;
    const int count = count_;
    const auto in_range = [](float value) { return clamped(value, 0.0F, 255.0F); };
    if (plan_.components.is_yuv && used == 1) {
      for (int x = 0; x < count; ++x) first[x] = in_range((first[x] - m.black) * m.gain);
    } else if (plan_.components.is_yuv) {
      for (int x = 0; x < count; ++x) {
        const float y = (first[x] - m.black) * m.gain;
        const float u = second[x] - 128;
        const float v = third[x] - 128;
        first[x] = in_range(y + m.red_v * v);
        second[x] = in_range(y + m.green_u * u + m.green_v * v);
        third[x] = in_range(y + m.blue_u * u);
      }
    } else if (used > plan_.channels) {
      // BT.601's weights, in a form that leaves grey pixels exact.
      for (int x = 0; x < count; ++x) {
        first[x] = second[x] + 0.299F * (first[x] - second[x]) + 0.114F * (third[x] - second[x]);
      }
    } else if (used < plan_.channels) {
      for (int x = 0; x < count; ++x) second[x] = third[x] = first[x];
    }
  }

  void store(int row) const {
    if (is_8_bit(plan_.dtype)) return store_as<std::uint8_t>(row, plan_.rounding);
    if (plan_.dtype == DType::float32) return store_as<float>(row, [](float real) { return real; });
    store_rare_type(row);
  }

  // Not inlined, so that it exists only for the baseline's vectors.
  [[gnu::noinline]] void store_rare_type(int row) const {
    if (is_16_bit(plan_.dtype)) return store_as<std::uint16_t>(row, plan_.rounding);
    if (plan_.dtype == DType::int32) return store_as<std::int32_t>(row, plan_.rounding);
    if (plan_.dtype == DType::float64)
      return store_as<double>(row, [](float real) { return real; });
    store_as<std::uint16_t>(row, [is_half = plan_.dtype == DType::float16](float real) {
      return is_half ? narrow_to_half(real) : narrow_to_bfloat(real);
    });
  }

  template <class T, class Encode>
  void store_as(int row, Encode encode) const {
    const int count = count_;
    const std::array<ChannelLevels, 3> levels = std::to_array(plan_.levels);
    const bool swapped = plan_.bgr && plan_.channels == 3;
    const float* sources[3] = {pixels_[swapped ? 2 : 0], pixels_[1], pixels_[swapped ? 0 : 2]};
    const auto element = [&](int channel, int x) {
      return static_cast<T>(
          encode((sources[channel][x] - levels[channel].mean) * levels[channel].gain));
    };
    const std::ptrdiff_t place = static_cast<std::ptrdiff_t>(row) * plan_.width + first_column_;
    // Whole vectors go to the stack, so that no scalar tail is left.
    const int padded = (count + widest_vector - 1) & -widest_vector;
    T line[strip_columns * 3];
    T* out = static_cast<T*>(plan_.data);
    if (plan_.channels == 3 && !plan_.channels_first) {
      for (std::ptrdiff_t x = 0; x < padded; ++x) {
        line[x * 3] = element(0, x);
        line[x * 3 + 1] = element(1, x);
        line[x * 3 + 2] = element(2, x);
      }
      std::copy_n(line, count * 3, out + place * 3);
      return;
    }
    const std::ptrdiff_t area = static_cast<std::ptrdiff_t>(plan_.height) * plan_.width;
    for (int channel = 0; channel < plan_.channels; ++channel) {
      for (int x = 0; x < padded; ++x) line[x] = element(channel, x);
      std::copy_n(line, count, out + channel * area + place);
    }
  }

  const FramePlan& plan_;
  int first_column_;
  int count_;
  ColumnTaps taps_[2] = {};  // of the first component, and of the other two
  alignas(64) std::uint32_t above_[strip_columns] = {};
  alignas(64) std::uint32_t below_[strip_columns] = {};
  alignas(64) float pixels_[3][strip_columns] = {};
};

void write_strips(const FramePlan& plan) {
  const Sampling& columns = plan.columns;
  const int edges[] = {0, columns.first_output, columns.end_output, plan.width};
  for (int part = 0; part < 3; ++part) {
    for (int first = edges[part], count = 0; first < edges[part + 1]; first += count) {
      count = min(edges[part + 1] - first, strip_columns);
      Strip(plan, first, count).write(part == 1);
    }
  }
}

#ifdef __x86_64__
// The same operations, on wider vectors.
[[gnu::target("avx2"), gnu::flatten]] void write_strips_with_avx2(const FramePlan& plan) {
  write_strips(plan);
}

[[gnu::target("avx512vbmi,avx512vl"), gnu::flatten]] void write_strips_with_avx512(
    const FramePlan& plan) {
  write_strips(plan);
}
#endif

}  // namespace

void resample(const FramePlan& plan) {
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx512vbmi") && __builtin_cpu_supports("avx512vl")) {
    return write_strips_with_avx512(plan);
  }
  if (__builtin_cpu_supports("avx2")) return write_strips_with_avx2(plan);
#endif
  write_strips(plan);
}

}  // namespace kvant::core
