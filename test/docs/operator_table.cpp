#include <cstdio>

#include "serialization/files.h"
#include "serialization/onnx/onnx_importer.h"
#include "serialization/tflite/tflite_importer.h"

// Usage: operator_table --check|--write PAGE
// The page ends in the table of operators, which is made from the importers' own lists.
namespace kvant::core {
namespace {

constexpr std::string_view operator_table_head = "| Format | Operator | Types |\n|---|---|---|\n";

std::string operator_table_rows() {
  std::string rows;
  for (const OnnxOperator& entry : onnx_operators()) {
    const std::string opset =
        entry.oldest_opset > 1 ? text(" from opset ", entry.oldest_opset) : "";
    rows += text("| ONNX | `", entry.name, "`", opset, " | ", entry.types, " |\n");
  }
  for (const TfliteOperator& entry : tflite_operators()) {
    rows += text("| TFLite | `", entry.name, "` | ", entry.types, " |\n");
  }
  return rows;
}

void update_operator_table(bool writes, const std::string& path) {
  const std::string page(as_text(read_file(path).span()));
  const std::string current = text(page.substr(0, page.find(operator_table_head)),
                                   operator_table_head, operator_table_rows());
  if (writes) return write_file(path, {bytes_in(current)});
  require(page == current, path, " is out of date; run `ninja -C build operator-table`");
}

}  // namespace
}  // namespace kvant::core

int main(int count, char** arguments) {
  try {
    kvant::core::require(count == 3, "usage: operator_table --check|--write PAGE");
    kvant::core::update_operator_table(std::string_view(arguments[1]) == "--write", arguments[2]);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
    return 1;
  }
}
