#include "serialization/tflite/operator_table.h"

#include <algorithm>

#include "serialization/tflite/tflite_importer.h"

namespace kvant::core {
namespace tflite {
namespace {

constexpr OperatorEntries (*operator_families[])() = {
    weighted_operators, arithmetic_operators, moving_operators,
    control_operators,  recurrent_operators,  detection_operators,
    signal_operators,   random_operators,     stablehlo_operators,
};

// In the order of `Takes`.
constexpr std::string_view type_lists[] = {
    "float32",
    "float32, int8, uint8, int16",
    "float32, int8, uint8, int16; weights also int4, and dynamic range",
    "float32, int8; dynamic range",
    "float32, int8, uint8, int16, int32, int64",
    "integers",
    "bool",
    "complex64 from RFFT2D or CAST",
    "any",
};

// Codes up to 127 may be in either field.
Builtin builtin_of(const OperatorCode& code) {
  return std::max(code.code(), static_cast<Builtin>(code.short_code()));
}

std::string_view custom_name_of(const OperatorCode& code) {
  const flatbuffers::String* name = code.custom_name();
  return name == nullptr ? "" : std::string_view(name->c_str(), name->size());
}

}  // namespace

const OperatorEntry* find_operator(const OperatorCode& code) {
  const Builtin builtin = builtin_of(code);
  for (const auto family : operator_families) {
    for (const OperatorEntry& entry : family()) {
      if (entry.code != builtin) continue;
      if (entry.custom_name == nullptr || custom_name_of(code) == entry.custom_name) return &entry;
    }
  }
  return nullptr;
}

std::string operator_name(const OperatorCode& code) {
  const Builtin builtin = builtin_of(code);
  if (builtin == Builtin::CUSTOM) return text("the custom operator ", quote(custom_name_of(code)));
  const std::string_view name = EnumNameBuiltin(builtin);
  return name.empty() ? text("the builtin operator ", static_cast<int>(builtin)) : text(name);
}

}  // namespace tflite

std::vector<TfliteOperator> tflite_operators() {
  std::map<std::string_view, std::string_view> sorted;
  for (const auto family : tflite::operator_families) {
    for (const tflite::OperatorEntry& entry : family()) {
      sorted[entry.custom_name != nullptr ? entry.custom_name : EnumNameBuiltin(entry.code)] =
          tflite::type_lists[static_cast<int>(entry.takes)];
    }
  }
  std::vector<TfliteOperator> list;
  list.reserve(sorted.size());
  for (const auto& [name, types] : sorted) list.push_back({name, types});
  return list;
}

}  // namespace kvant::core
