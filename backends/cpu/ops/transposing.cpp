#include "backends/cpu/ops/transposing.h"

#include <utility>

#include "backends/cpu/kernels/vectors.h"

namespace kvant::core::cpu {
namespace {

// Transposes in 16-byte vectors, which every architecture's baseline can zip.
template <class Element>
struct Transposer {
  static constexpr std::int64_t side = 16 / sizeof(Element);
  static constexpr std::int64_t size = sizeof(Element);
  typedef Element Vector __attribute__((vector_size(16)));  // NOLINT(modernize-use-using): GCC

  template <int Half, int... I>
  KVANT_FUNCTOR static Vector zip(Vector a, Vector b, std::integer_sequence<int, I...> /*lanes*/) {
#ifdef __clang__
    return __builtin_shufflevector(a, b, (Half * side / 2 + I / 2 + I % 2 * side)...);
#else
    return __builtin_shuffle(a, b, Vector{(Half * side / 2 + I / 2 + I % 2 * side)...});
#endif
  }

  // Zips `Count` vectors into one run with their elements in turn.
  template <int Count>
  KVANT_FUNCTOR static void zip_all(Vector* vectors) {
    KVANT_UNROLLED for (int round = 1; round < Count; round *= 2) {
      Vector next[Count];
      KVANT_UNROLLED for (int i = 0; i < Count / 2; ++i) {
        next[2 * i] =
            zip<0>(vectors[i], vectors[i + Count / 2], std::make_integer_sequence<int, side>());
        next[2 * i + 1] =
            zip<1>(vectors[i], vectors[i + Count / 2], std::make_integer_sequence<int, side>());
      }
      KVANT_UNROLLED for (int i = 0; i < Count; ++i) vectors[i] = next[i];
    }
  }

  // The last tiles overlap those before them.
  static void by_tiles(const MatrixTranspose& task, const char* from, char* to) {
    for (std::int64_t line = 0; line < task.lines; line += side) {
      const std::int64_t i = min(line, task.lines - side);
      for (std::int64_t place = 0; place < task.length; place += side) {
        const std::int64_t j = min(place, task.length - side);
        Vector tile[side];
        KVANT_UNROLLED for (int k = 0; k < side; ++k) tile[k] =
            load<Vector>(from + (j + k) * task.from_stride + i * size);
        zip_all<side>(tile);
        KVANT_UNROLLED for (int k = 0; k < side; ++k)
            store(to + (i + k) * task.to_stride + j * size, tile[k]);
      }
    }
  }

  // Three planes to dense pixels: each is stored with a fourth element that the next one covers.
  // Returns the lines done.
  static std::int64_t three_planes(const MatrixTranspose& task, const char* from, char* to) {
    std::int64_t i = 0;
    for (; i + side < task.lines; i += side) {
      Vector planes[4];
      KVANT_UNROLLED for (int k = 0; k < 4; ++k) planes[k] =
          load<Vector>(from + k % 3 * task.from_stride + i * size);
      zip_all<4>(planes);
      KVANT_UNROLLED for (int k = 0; k < side; ++k) {
        memcpy(to + (i + k) * 3 * size, reinterpret_cast<const char*>(planes) + k * 4 * size,
               4 * size);
      }
    }
    return i;
  }

  static void run(const MatrixTranspose task) {
    const auto* from = static_cast<const char*>(task.from);
    auto* to = static_cast<char*>(task.to);
    if (task.lines >= side && task.length >= side) return by_tiles(task, from, to);
    const std::int64_t done =
        task.length == 3 && task.to_stride == 3 * size ? three_planes(task, from, to) : 0;
    for (std::int64_t j = 0; j < task.length; ++j) {
      for (std::int64_t i = done; i < task.lines; ++i)
        memcpy(to + i * task.to_stride + j * size, from + j * task.from_stride + i * size, size);
    }
  }
};

}  // namespace

void transpose_matrix(const MatrixTranspose& task) {
  switch (task.element_bytes) {
    case 1:
      return Transposer<std::uint8_t>::run(task);
    case 2:
      return Transposer<std::uint16_t>::run(task);
    case 4:
      return Transposer<std::uint32_t>::run(task);
    default:
      return Transposer<std::uint64_t>::run(task);
  }
}

}  // namespace kvant::core::cpu
