#pragma once

#include "serialization/json.h"
#include "serialization/kvant/json_tree.h"
#include "tensor/quant_params.h"

// How a .kvant file spells, in JSON, what JSON has no exact form for.
namespace kvant::core {

// Any bytes. `Json` writes those that are not UTF-8 as \xNN; this protects a \x that was there.
std::string stored_bytes(std::string_view bytes);
std::string restored_bytes(std::string_view stored);

// Any float, exactly: "0.1", "-0", "inf", "nan".
std::string stored_float(float number);
float restored_float(std::string_view stored);

DType restored_dtype(std::string_view name);

// Adds "scheme", "axis" and "block_size", as far as they apply.
void describe_scheme(const QuantParams& params, Json& object);
QuantParams restored_params(const JsonTree& scheme, QuantParams::Scales scales,
                            const Ints& zero_points);

}  // namespace kvant::core
