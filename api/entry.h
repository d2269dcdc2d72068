#pragma once

#include "api/guard.h"
#include "base/float_mode.h"
#include "runtime/settings.h"
#include "tensor/quant_params.h"

// The header's arguments in the library's own types.
namespace kvant::core::api {

DType any_dtype_from(kvant_dtype dtype);
DType dtype_from(kvant_dtype dtype);  // but no block type
Ints dims_from(kvant_shape shape);
inline Shape shape_from(kvant_shape shape) { return dims_from(shape); }
QuantParams params_from(const kvant_quantization* quantization);  // null: not quantized
Settings settings_from(const kvant_settings* settings);

}  // namespace kvant::core::api
