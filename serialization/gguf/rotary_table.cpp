#include "serialization/gguf/rotary_table.h"

#include <cmath>

#include "base/error.h"
#include "tensor/math.h"

namespace kvant::core::gguf {

RotaryTable::RotaryTable(std::int64_t turned_elements, float base) : base_(base) {
  for (std::int64_t i = 0; i < turned_elements; i += 2) {
    const double share = static_cast<double>(i) / static_cast<double>(turned_elements);
    frequencies.push_back(static_cast<float>(math::wide_exp2(-share * math::wide_log2(base))));
  }
}

void RotaryTable::apply_scaling(const GgufFile& file, const std::string& prefix) {
  const auto key = [&](const char* name) { return text(prefix, "rope.", name); };
  const std::string_view type = file.word(key("scaling.type"));
  if (type == "none") return;
  // 0 stands for none.
  float factor = file.real(key("scaling.factor"), 0, 1e6F)
                     .value_or(file.real(key("scale_linear"), 0, 1e6F).value_or(0));
  factor = factor > 0 ? factor : 1;
  gain = file.real(key("scaling.attn_factor"), 0, 1e6F).value_or(1);
  if (type == "yarn") {
    const auto context = file.real(prefix + "context_length", 1, 1e10F).value_or(1);
    return apply_yarn(
        factor, file.real(key("scaling.original_context_length"), 1, 1e10F).value_or(context));
  }
  if (!type.empty() && type != "linear")
    fail(Fault::unsupported, "the rotary scaling ", quote(type), " (supported: linear, yarn)");
  for (float& frequency : frequencies) frequency /= factor;
}

// Pairs that turn over 32 times within the trained context stay as they are, and those that turn
// less than once are slowed by the whole factor.
void RotaryTable::apply_yarn(double factor, double trained_context) {
  const auto pairs = static_cast<double>(frequencies.size());
  const auto pair_that_turns = [&](double times) {
    return pairs * math::wide_log2(trained_context / (times * 2 * math::pi)) /
           math::wide_log2(base_);
  };
  const double first = max(std::floor(pair_that_turns(32)), 0.0);
  const double last = min(std::ceil(pair_that_turns(1)), 2 * pairs - 1);
  for (std::size_t pair = 0; pair < frequencies.size(); ++pair) {
    const double slowed =
        clamped((static_cast<double>(pair) - first) / max(last - first, 0.001), 0.0, 1.0);
    frequencies[pair] = static_cast<float>(frequencies[pair] * (1 - slowed + slowed / factor));
  }
  gain *= static_cast<float>(1 + 0.1 * math::ln2 * math::wide_log2(max(factor, 1.0)));
}

}  // namespace kvant::core::gguf
