// The pixel loops. They work on strips of columns, so that all their arrays fit on the stack, and
// on one block of a row at a time. Most are simple enough for the compiler to vectorize.
//
// A camera's frame is in no cache, and the rows that are skipped mislead the processor's
// prefetcher. So each block asks for what lies below it, which arrives during the arithmetic.
#include <algorithm>

#include "image/frame_plan.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

namespace kvant::core {
namespace {

constexpr int block_columns = 64;
constexpr int strip_blocks = 5;

// `Neighbours` for each column of a block, in bytes.
struct ColumnTaps {
  std::int32_t offsets[block_columns];
  float shares[block_columns];
  int distance;
  int count;  // the last of these columns repeats until the block is full
#ifdef __x86_64__
  // Whether one load of 16 bytes holds all that two columns need. If so, `windows` says where each
  // pair's load starts, and `picks` which of its bytes a column takes.
  bool has_windows;
  std::int32_t windows[block_columns / 2];
  alignas(32) std::uint32_t picks[block_columns];
#endif
};

// The two rows of a component that an output row lies between.
struct RowTaps {
  const std::uint8_t* top;
  const std::uint8_t* bottom;
  std::uint32_t weight;  // of the bottom one

  void prefetch(std::ptrdiff_t at) const {
    __builtin_prefetch(top + at);
    __builtin_prefetch(bottom + at);
  }
};

#ifdef __x86_64__
// A column's picks are its left sample, that of a component `partner` bytes further, and then the
// right ones. No window leaves the bytes that the block reads anyway.
void find_windows(ColumnTaps& taps, int partner) {
  constexpr int window_bytes = 16;
  const int lowest = taps.offsets[0] + min(partner, 0);
  const int reach = taps.distance + max(partner, 0) + 1;
  const int last_window = taps.offsets[block_columns - 1] + reach - window_bytes;
  taps.has_windows = last_window >= lowest && __builtin_cpu_supports("avx2");
  for (int x = 0; x < block_columns; ++x) {
    const int window = min(taps.offsets[x & ~1] + min(partner, 0), last_window);
    const int left = taps.offsets[x] - window;
    taps.has_windows = taps.has_windows && left + reach <= window_bytes;
    taps.windows[x / 2] = window;
    const std::uint32_t lefts = left + (left + partner) * 0x100U;
    taps.picks[x] = lefts + (lefts + taps.distance * 0x101U) * 0x10000U;
  }
}

[[gnu::target("avx2")]] inline __m256i pick_eight(const std::uint8_t* row,
                                                  const std::int32_t* windows, __m256i picks) {
  const auto window = [&](int pair) {
    return reinterpret_cast<const __m128i*>(row + windows[pair]);
  };
  return _mm256_blend_epi32(_mm256_shuffle_epi8(_mm256_loadu2_m128i(window(2), window(0)), picks),
                            _mm256_shuffle_epi8(_mm256_loadu2_m128i(window(3), window(1)), picks),
                            0xcc);
}

// `Strip::gather` and `Strip::blend` in one, with half the loads and no stores between them.
[[gnu::target("avx2"), gnu::noinline, gnu::flatten]] void sample_windows(const ColumnTaps& taps,
                                                                         const RowTaps& these_rows,
                                                                         const RowTaps& next_rows,
                                                                         float* values,
                                                                         float* partners) {
  // Copies, which the stores cannot alias.
  const RowTaps rows = these_rows;
  const RowTaps next = next_rows;
  using Halves [[gnu::vector_size(32)]] = std::uint16_t;
  using Words [[gnu::vector_size(32)]] = std::uint32_t;
  const auto lower = static_cast<std::uint16_t>(rows.weight);
  const auto upper = static_cast<std::uint16_t>(whole_row_weight - lower);
  const std::int32_t* windows = taps.windows;
  for (std::ptrdiff_t x = 0, count = taps.count; x < count; x += 8, windows += 4) {
    next.prefetch(windows[0]);
    const __m256i picks = _mm256_load_si256(reinterpret_cast<const __m256i*>(taps.picks + x));
    const auto above = reinterpret_cast<Halves>(pick_eight(rows.top, windows, picks));
    const auto below = reinterpret_cast<Halves>(pick_eight(rows.bottom, windows, picks));
    const __m256 shares = _mm256_loadu_ps(taps.shares + x);
    const auto blend = [&](Halves both, float* to) __attribute__((target("avx2"))) {
      const auto words = reinterpret_cast<Words>(both);
      const __m256 left = _mm256_cvtepi32_ps(reinterpret_cast<__m256i>(words & 0xffff));
      const __m256 right = _mm256_cvtepi32_ps(reinterpret_cast<__m256i>(words >> 16));
      // As `blend_across` does.
      _mm256_store_ps(to + x, (left + (right - left) * shares) * (1.0F / whole_row_weight));
    };
    blend((above & 0xff) * upper + (below & 0xff) * lower, values);
    if (partners != nullptr) blend((above >> 8) * upper + (below >> 8) * lower, partners);
  }
}

// Drops every fourth byte of a block's words.
[[gnu::target("avx2")]] inline void pack_triples(const std::uint32_t* words, std::uint8_t* line) {
  const __m128i picks = _mm_setr_epi8(0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0);
  const auto four = [&](std::ptrdiff_t x) __attribute__((target("avx2"))) {
    return _mm_shuffle_epi8(_mm_loadu_si128(reinterpret_cast<const __m128i*>(words + x)), picks);
  };
  // Each store but the last has 4 bytes too many, which the next one replaces.
  constexpr std::ptrdiff_t last = block_columns - 4;
#pragma GCC unroll 16
  for (std::ptrdiff_t x = 0; x < last; x += 4)
    _mm_storeu_si128(reinterpret_cast<__m128i*>(line + x * 3), four(x));
  const __m128i rest = four(last);
  std::memcpy(line + last * 3, &rest, 12);
}
#endif

// Whether each 8-bit code is a pixel's value, rounded, plus the zero point.
bool takes_pixels_as_codes(const FramePlan& plan) {
  return is_8_bit(plan.dtype) && plan.rounding.fewest_steps <= 0 &&
         plan.rounding.most_steps >= 255 &&
         std::ranges::all_of(plan.levels, [](const ChannelLevels& levels) {
           return levels.mean == 0 && levels.gain == 1;
         });
}

constexpr auto as_it_is = [](float real) { return real; };

template <class Encode>
auto normalized(Encode encode) {
  return [encode](const ChannelLevels& levels, float pixel) { return encode(levels.steps(pixel)); };
}

template <class T>
void copy_line(const T* line, std::size_t count, T* to) {
  // Knowing that it is short, GCC would copy with `rep movs`, which is slow to start.
  asm("" : "+r"(count));
  std::memcpy(to, line, count * sizeof(T));
}

// Only AVX2 has a better way to interleave bytes than the compiler finds.
enum class Vectors : std::uint8_t { any, avx2 };

class Strip {
 public:
  Strip(const FramePlan& plan, int first_column, int count)
      : plan_(plan), first_column_(first_column), end_column_(first_column + count) {}

  // A strip that shows no picture is all padding.
  template <Vectors vectors>
  void write(bool shows_picture) {
    const Components& components = plan_.components;
    // A grey input needs only luma.
    const int used = components.is_yuv && plan_.channels == 1 ? 1 : components.count;
    const int blocks = (end_column_ - first_column_ + block_columns - 1) / block_columns;
    for (int block = 0; block < blocks; ++block) {
      for (int i = 0; i < min(used, 2); ++i) find_taps(i, block);
    }
    find_next_rows(used, 0);
    for (int row = 0; row < plan_.height; ++row) {
      std::swap(rows_, next_rows_);
      find_next_rows(used, row + 1);
      for (int block = 0; block < blocks; ++block) {
        if (shows_picture && row >= plan_.rows.first_output && row < plan_.rows.end_output) {
          for (int i = 0; i < used;) i += sample(i, taps_[block][min(i, 1)]);
          convert_colors(used);
        } else {
          for (auto& channel : pixels_) std::fill_n(channel, block_columns, plan_.padding);
        }
        store<vectors>(row, first_column_ + block * block_columns);
      }
    }
  }

 private:
  // Bytes from a sample of the second component to one of the third, if they share a plane.
  int partner_of(int index) const {
    const auto& [first, second, third] = plan_.components.list;
    return index == 1 && second.step > 1 ? static_cast<int>(third.start - second.start) : 0;
  }

  [[gnu::noinline]] void find_taps(int index, int block) {
    const Component& component = plan_.components.list[index];
    ColumnTaps& taps = taps_[block][index];
    const int first = first_column_ + block * block_columns;
    taps.count = min(end_column_ - first, block_columns);
    for (int x = 0; x < block_columns; ++x) {
      const int column = first + min(x, taps.count - 1);
      const Neighbours pair = neighbours_of(plan_.columns, component.column_shift, column);
      taps.offsets[x] = pair.first * component.step;
      taps.shares[x] = pair.share;
      taps.distance = pair.distance * component.step;
    }
#ifdef __x86_64__
    find_windows(taps, partner_of(index));
#endif
  }

  [[gnu::noinline]] void find_next_rows(int used, int row) {
    for (int i = 0; i < used; ++i) {
      const Component& component = plan_.components.list[i];
      const Neighbours pair = neighbours_of(plan_.rows, component.row_shift, row);
      const std::uint8_t* top = component.start + pair.first * component.stride;
      next_rows_[i] = {top, top + pair.distance * component.stride, row_weight(pair)};
    }
  }

  // Fills `pixels_[index]`, and for interleaved components maybe the next too. Returns how many.
  int sample(int index, const ColumnTaps& taps) {
    const int partner = partner_of(index);
#ifdef __x86_64__
    if (taps.has_windows) {
      sample_windows(taps, rows_[index], next_rows_[index], pixels_[index],
                     partner != 0 ? pixels_[2] : nullptr);
      return partner != 0 ? 2 : 1;
    }
#endif
    const auto [top, bottom, weight] = rows_[index];
    const RowTaps next = next_rows_[index];
    if (taps.distance == 1) {
      gather<std::uint16_t>(top, bottom, next, taps);
      blend<0, 8>(taps, weight, pixels_[index]);
      return 1;
    }
    if (taps.distance == 2 && index == 1) {
      const int v_first = partner < 0 ? 1 : 0;
      gather<std::uint32_t>(top - v_first, bottom - v_first, next, taps);
      blend<0, 16>(taps, weight, pixels_[1 + v_first]);
      blend<8, 24>(taps, weight, pixels_[2 - v_first]);
      return 2;
    }
    for (int x = 0, distance = taps.distance, count = taps.count; x < count; ++x) {
      const std::ptrdiff_t at = taps.offsets[x];
      if (index == 0 && x % 2 == 0) next.prefetch(at);
      above_[x] = top[at] | top[at + distance] << 16;
      below_[x] = bottom[at] | bottom[at + distance] << 16;
    }
    blend<0, 16>(taps, weight, pixels_[index]);
    return 1;
  }

  // Both neighbours in one load.
  template <class Word>
  void gather(const std::uint8_t* top, const std::uint8_t* bottom, RowTaps next,
              const ColumnTaps& taps) {
    for (std::ptrdiff_t first = 0, count = taps.count; first < count; first += 4) {
      next.prefetch(taps.offsets[first]);
#pragma GCC unroll 4
      for (int i = 0; i < 4; ++i) {
        std::ptrdiff_t at = taps.offsets[first + i];
        // Keeps the loop scalar: vectors that are filled lane by lane are slower.
        asm("" : "+r"(at));
        Word upper = 0;
        Word lower = 0;
        std::memcpy(&upper, top + at, sizeof upper);
        std::memcpy(&lower, bottom + at, sizeof lower);
        above_[first + i] = upper;
        below_[first + i] = lower;
      }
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
    for (int x = 0; x < block_columns; ++x) {
      const std::uint32_t both =
          halves(above_[x]) * (whole_row_weight - weight) + halves(below_[x]) * weight;
      const auto left = static_cast<float>(static_cast<std::int32_t>(both & 0xffffU));
      const auto right = static_cast<float>(static_cast<std::int32_t>(both >> 16));
      values[x] = blend_across(left, right, taps.shares[x]);
    }
  }

  // From `used` components to red, green and blue, or to grey.
  void convert_colors(int used) {
    auto& [first, second, third] = pixels_;
    const YuvMatrix matrix = plan_.matrix;
    if (plan_.components.is_yuv && used == 1) {
      for (float& luma : first) luma = matrix.grey(luma);
    } else if (plan_.components.is_yuv) {
      for (int x = 0; x < block_columns; ++x) {
        const Color rgb = matrix.rgb({first[x], second[x], third[x]});
        first[x] = rgb.first;
        second[x] = rgb.second;
        third[x] = rgb.third;
      }
    } else if (used > plan_.channels) {
      for (int x = 0; x < block_columns; ++x) first[x] = grey_of({first[x], second[x], third[x]});
    } else if (used < plan_.channels) {
      for (int x = 0; x < block_columns; ++x) second[x] = third[x] = first[x];
    }
  }

  template <Vectors vectors>
  void store(int row, int column) const {
    const std::ptrdiff_t place = static_cast<std::ptrdiff_t>(row) * plan_.width + column;
    const int count = min(end_column_ - column, block_columns);
    if (takes_pixels_) {
      // Like `NarrowRounding`, with nothing to clamp.
      const auto code = [zero_point = plan_.rounding.zero_point](const ChannelLevels&,
                                                                 float pixel) {
        return bit_cast<std::int32_t>(pixel + 0x1.8p23F) + zero_point;
      };
      return store_as<std::uint8_t, vectors>(place, count, code);
    }
    if (is_8_bit(plan_.dtype))
      return store_as<std::uint8_t, vectors>(place, count, normalized(plan_.rounding));
    if (plan_.dtype == DType::float32) return store_as<float>(place, count, normalized(as_it_is));
    store_rare_type(place, count);
  }

  // Not inlined, so that it exists only for the baseline's vectors.
  [[gnu::noinline]] void store_rare_type(std::ptrdiff_t place, int count) const {
    const auto rounded = normalized(plan_.rounding);
    if (is_16_bit(plan_.dtype)) return store_as<std::uint16_t>(place, count, rounded);
    if (plan_.dtype == DType::int32) return store_as<std::int32_t>(place, count, rounded);
    if (plan_.dtype == DType::float64) return store_as<double>(place, count, normalized(as_it_is));
    const auto narrow = [is_half = plan_.dtype == DType::float16](float real) {
      return is_half ? narrow_to_half(real) : narrow_to_bfloat(real);
    };
    store_as<std::uint16_t>(place, count, normalized(narrow));
  }

  template <class T, Vectors vectors = Vectors::any, class Encode>
  void store_as(std::ptrdiff_t place, int count, Encode encode) const {
    const std::array<ChannelLevels, 3> levels = std::to_array(plan_.levels);
    const bool swapped = plan_.bgr && plan_.channels == 3;
    const float* sources[3] = {pixels_[swapped ? 2 : 0], pixels_[1], pixels_[swapped ? 0 : 2]};
    const auto element = [&](int channel, int x) {
      return static_cast<T>(encode(levels[channel], sources[channel][x]));
    };
    // The whole block goes to the stack, so that no scalar tail is left.
    alignas(64) T line[block_columns * 3];
    T* out = static_cast<T*>(plan_.data);
    if (plan_.channels == 3 && !plan_.channels_first) {
#ifdef __x86_64__
      if constexpr (vectors == Vectors::avx2) {
        alignas(64) std::uint32_t words[block_columns];
        const auto code = [&](int channel, int x) -> std::uint32_t {
          return encode(levels[channel], sources[channel][x]);
        };
        for (int x = 0; x < block_columns; ++x)
          words[x] = (code(0, x) & 0xff) | (code(1, x) & 0xff) << 8 | code(2, x) << 16;
        if (count == block_columns) return pack_triples(words, out + place * 3);
        pack_triples(words, line);
        return copy_line(line, count * 3, out + place * 3);
      }
#endif
      for (std::ptrdiff_t x = 0; x < block_columns; ++x) {
        line[x * 3] = element(0, x);
        line[x * 3 + 1] = element(1, x);
        line[x * 3 + 2] = element(2, x);
      }
      return copy_line(line, count * 3, out + place * 3);
    }
    const std::ptrdiff_t area = static_cast<std::ptrdiff_t>(plan_.height) * plan_.width;
    for (int channel = 0; channel < plan_.channels; ++channel) {
      for (int x = 0; x < block_columns; ++x) line[x] = element(channel, x);
      copy_line(line, count, out + channel * area + place);
    }
  }

  const FramePlan& plan_;
  int first_column_;
  int end_column_;
  bool takes_pixels_ = takes_pixels_as_codes(plan_);
  ColumnTaps taps_[strip_blocks][2] = {};  // of the first component, and of the other two
  RowTaps row_taps_[2][3] = {};
  RowTaps* rows_ = row_taps_[0];
  RowTaps* next_rows_ = row_taps_[1];
  alignas(64) std::uint32_t above_[block_columns] = {};
  alignas(64) std::uint32_t below_[block_columns] = {};
  alignas(64) float pixels_[3][block_columns] = {};
};

template <Vectors vectors = Vectors::any>
void write_strips(const FramePlan& plan) {
  const Sampling& columns = plan.columns;
  const int edges[] = {0, columns.first_output, columns.end_output, plan.width};
  for (int part = 0; part < 3; ++part) {
    for (int first = edges[part], count = 0; first < edges[part + 1]; first += count) {
      count = min(edges[part + 1] - first, strip_blocks * block_columns);
      Strip(plan, first, count).write<vectors>(part == 1);
    }
  }
}

#ifdef __x86_64__
// The same operations, on wider vectors.
[[gnu::target("avx2"), gnu::flatten]] void write_strips_with_avx2(const FramePlan& plan) {
  write_strips<Vectors::avx2>(plan);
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
