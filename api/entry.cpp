#include "api/entry.h"

#include <algorithm>

#include "base/limits.h"

namespace kvant::core::api {

static_assert(static_cast<int>(DType::int4) == KVANT_INT4 &&
              static_cast<int>(DType::iq4_xs) == KVANT_IQ4_XS);
static_assert(static_cast<int>(QuantParams::Scheme::per_block) == KVANT_PER_BLOCK);

DType any_dtype_from(kvant_dtype dtype) { return enumerator(dtype, DType::iq4_xs, "type"); }

DType dtype_from(kvant_dtype dtype) {
  const DType type = any_dtype_from(dtype);
  if (is_block(type)) fail(Fault::unsupported, "Kvant reads ", type, ", but does not write it");
  return type;
}

Ints dims_from(kvant_shape shape) {
  if (shape.rank > max_rank) {
    fail(Fault::limit, "a shape has rank ", shape.rank, "; the limit is ", max_rank);
  }
  if (shape.rank == 0) return {};
  return Ints(not_null(shape.dims, "dims"), shape.dims + shape.rank);
}

QuantParams params_from(const kvant_quantization* quantization) {
  using Scheme = QuantParams::Scheme;
  if (quantization == nullptr) return {};
  const kvant_quantization& given = *quantization;
  const Scheme scheme = enumerator(given.scheme, Scheme::per_block, "scheme");
  if (scheme == Scheme::none) return {};
  require(given.count <= max_elements, "there are ", given.count, " scales; the limit is ",
          max_elements);
  require(scheme != Scheme::per_tensor || given.count == 1, "there are ", given.count,
          " scales; per tensor there is one");
  if (given.count > 0) not_null(given.scales, "scales");
  QuantParams::Scales scales(given.scales, given.scales + given.count);
  QuantParams::ZeroPoints zero_points(given.count);
  if (given.zero_points != nullptr)
    std::copy_n(given.zero_points, given.count, zero_points.begin());
  if (scheme == Scheme::per_axis) {
    return QuantParams::per_axis(given.axis, std::move(scales), std::move(zero_points));
  }
  if (scheme == Scheme::per_block) {
    return QuantParams::per_block(given.axis, given.block_size, std::move(scales),
                                  std::move(zero_points));
  }
  return QuantParams::per_tensor(scales[0], zero_points[0]);
}

Settings settings_from(const kvant_settings* settings) {
  const kvant_settings given =
      sized_struct(settings, "kvant_settings", offsetof(kvant_settings, seed));
  Settings result{.backend = text_or_empty(given.backend),
                  .isa = text_or_empty(given.isa),
                  .threads = given.threads,
                  .seed = given.seed,
                  .cores = text_or_empty(given.cores)};
  if (enumerator(given.blas, kvant_switch{KVANT_ON}, "blas setting") != KVANT_DEFAULT) {
    result.use_blas = given.blas == KVANT_ON;
  }
  return result;
}

}  // namespace kvant::core::api

const char* kvant_last_error() { return kvant::core::api::last_error(); }

const char* kvant_version() { return KVANT_VERSION_TEXT; }
