#include "base/error.h"
#include "image/frame_plan.h"

namespace kvant::core {
namespace {

constexpr int longest_frame_side = 1 << 15;

struct ComponentPlace {
  int plane = 0;
  int offset = 0;
  int step = 0;  // 0: the format has no such component
};

struct PixelFormatFacts {
  std::string_view name;
  std::array<ComponentPlace, 3> places;
  // Of U and V.
  int column_shift = 0;
  int row_shift = 0;
};

// In the order of `PixelFormat`.
constexpr PixelFormatFacts pixel_formats[] = {
    {"RGB", {{{0, 0, 3}, {0, 1, 3}, {0, 2, 3}}}},
    {"BGR", {{{0, 2, 3}, {0, 1, 3}, {0, 0, 3}}}},
    {"RGBA", {{{0, 0, 4}, {0, 1, 4}, {0, 2, 4}}}},
    {"BGRA", {{{0, 2, 4}, {0, 1, 4}, {0, 0, 4}}}},
    {"grey", {{{0, 0, 1}, {}, {}}}},
    {"YUYV", {{{0, 0, 2}, {0, 1, 4}, {0, 3, 4}}}, 1, 0},
    {"UYVY", {{{0, 1, 2}, {0, 0, 4}, {0, 2, 4}}}, 1, 0},
    {"NV12", {{{0, 0, 1}, {1, 0, 2}, {1, 1, 2}}}, 1, 1},
    {"I420", {{{0, 0, 1}, {1, 0, 1}, {2, 0, 1}}}, 1, 1},
    {"NV21", {{{0, 0, 1}, {1, 1, 2}, {1, 0, 2}}}, 1, 1},
};

struct PlaneSize {
  std::size_t row_bytes = 0;
  std::size_t rows = 0;
};

// Plane i always starts with component i.
PlaneSize size_of_plane(const Frame& frame, const PixelFormatFacts& facts, int plane) {
  const auto samples = [&](int pixels, int shift) {
    return static_cast<std::size_t>(plane == 0 ? pixels : divide_up(pixels, 1 << shift));
  };
  return {samples(frame.width, facts.column_shift) * facts.places[plane].step,
          samples(frame.height, facts.row_shift)};
}

// Fills in a stride of 0.
void check_plane(Plane& plane, const PlaneSize& size) {
  require(plane.data != nullptr, "it has no data");
  if (plane.stride == 0) plane.stride = size.row_bytes;
  require(plane.stride >= size.row_bytes, "its stride is ", plane.stride, "; a row takes ",
          size.row_bytes, " bytes");
  // The last row needs no padding. Dividing cannot overflow.
  require(plane.bytes >= size.row_bytes &&
              (plane.bytes - size.row_bytes) / plane.stride >= size.rows - 1,
          "its ", plane.bytes, " bytes do not hold ", size.rows, " rows of ", size.row_bytes,
          " bytes at a stride of ", plane.stride);
}

// What is left of a buffer after one of its planes.
Plane plane_after(const Plane& before, std::size_t rows, std::size_t stride) {
  const std::size_t used =
      before.bytes / before.stride >= rows ? before.stride * rows : before.bytes;
  return {before.data + used, before.bytes - used, stride};
}

std::array<Plane, 3> checked_planes(const Frame& frame, const PixelFormatFacts& facts) {
  std::array<Plane, 3> planes = frame.planes;
  const bool one_buffer = planes[1].data == nullptr && planes[2].data == nullptr;
  for (int i = 0; i < 3; ++i) {
    if (i > facts.places[2].plane) {
      require(planes[i].data == nullptr, facts.name, " has no plane ", i);
      continue;
    }
    const PlaneSize size = size_of_plane(frame, facts, i);
    if (i > 0 && one_buffer) {
      const std::size_t first = planes[0].stride;
      const std::size_t stride = facts.places[i].step == 2 ? first : first - first / 2;
      planes[i] =
          plane_after(planes[i - 1], size_of_plane(frame, facts, i - 1).rows,
                      planes[i].stride != 0 ? planes[i].stride : max(stride, size.row_bytes));
    }
    within([&] { check_plane(planes[i], size); }, "plane ", i, " of a ", frame.width, "x",
           frame.height, " ", facts.name, " frame");
  }
  return planes;
}

}  // namespace

Components components_of(const Frame& frame) {
  const PixelFormatFacts& facts = pixel_formats[static_cast<int>(frame.format)];
  require(
      min(frame.width, frame.height) > 0 && max(frame.width, frame.height) <= longest_frame_side,
      "the frame is ", frame.width, "x", frame.height, "; expected sides of 1 to ",
      longest_frame_side);
  require(facts.column_shift == facts.row_shift || frame.width % 2 == 0, "a ", facts.name,
          " frame has an even width, not ", frame.width);
  const std::array<Plane, 3> planes = checked_planes(frame, facts);
  Components components{.count = facts.places[1].step == 0 ? 1 : 3,
                        .is_yuv = facts.column_shift > 0};
  for (int i = 0; i < components.count; ++i) {
    const ComponentPlace& place = facts.places[i];
    const Plane& plane = planes[place.plane];
    components.list[i] = {plane.data + place.offset, plane.stride, place.step,
                          i > 0 ? facts.column_shift : 0, i > 0 ? facts.row_shift : 0};
  }
  return components;
}

}  // namespace kvant::core
