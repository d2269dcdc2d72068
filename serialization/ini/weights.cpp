#include "serialization/ini/weights.h"

#include "base/error.h"
#include "serialization/files.h"
#include "serialization/ini/nntrainer_tensor.h"
#include "serialization/ini/nntrainer_variants.h"
#include "serialization/ini/words.h"
#include "serialization/kvant/kvant_file.h"

namespace kvant::core::ini {
namespace {

QuantizedTensor with_lone_scale_per_tensor(const QuantizedTensor& tensor) {
  const QuantParams& params = tensor.params();
  if (!params || params.scales().size() != 1) return tensor;
  return {tensor.codes(), QuantParams::per_tensor(params.scale(), params.zero_point())};
}

class NamedWeights final : public Weights {
 public:
  NamedWeights(const Bytes& file, std::string shown_path) : path_(std::move(shown_path)) {
    TensorFile content = within([&] { return parse_tensor_file(file); }, path_);
    tensors_ = std::move(content.tensors);
    for (auto& [name, tensor] : tensors_) {
      if (is_block(tensor.codes().dtype())) tensor = dequantize(tensor);
    }
    for (const auto& [name, type] : content.left_out) left_out_[lowercase(name)] = type;
    for (const auto& [name, tensor] : tensors_) by_lowercase_.emplace(lowercase(name), &tensor);
  }

  bool is_named() const override { return true; }

  QuantizedTensor take(std::string_view layer, const Wanted& wanted) override {
    const std::string name = text(layer, ".", wanted.name);
    return within([&] { return tensor_named(name, wanted.shape); }, "it needs ", quote(name), " ",
                  wanted.shape, " from ", path_);
  }

 private:
  // As it is spelt, or else in another letter case if that leaves no doubt.
  const QuantizedTensor* find(const std::string& name) const {
    if (const auto exact = tensors_.find(name); exact != tensors_.end()) return &exact->second;
    const std::string lower = lowercase(name);
    if (const auto unread = left_out_.find(lower); unread != left_out_.end()) {
      fail(Fault::unsupported, quote(name), " has the type ", quote(unread->second),
           ", which Kvant lacks; save it as floats or as integer codes");
    }
    return by_lowercase_.count(lower) == 1 ? by_lowercase_.find(lower)->second : nullptr;
  }

  [[noreturn]] void fail_missing(const std::string& name) const {
    Words names;
    for (const auto& entry : tensors_) names.emplace_back(entry.first);
    fail(Fault::bad_file, "there is no such tensor",
         names.empty() ? "" : "; the nearest is " + quote(nearest(name, names)),
         name.ends_with(".bias") ? " (a layer with no bias needs disable_bias = true)" : "");
  }

  QuantizedTensor tensor_named(const std::string& name, const Shape& shape) const {
    const QuantizedTensor* tensor = find(name);
    if (tensor == nullptr) fail_missing(name);
    const Tensor& codes = tensor->codes();
    if (codes.shape() != shape) fail(Fault::bad_file, "the file has the shape ", codes.shape());
    if (tensor->params()) return with_lone_scale_per_tensor(*tensor);
    if (codes.dtype() == DType::float32) return *tensor;
    if (is_float(codes.dtype())) return dequantize(codes);
    return with_lone_scale_per_tensor({codes, params_beside(name, codes.dtype())});
  }

  QuantParams params_beside(const std::string& name, DType dtype) const {
    const QuantizedTensor* scales = find(name + "_scale");
    require(scales != nullptr && is_float(scales->codes().dtype()), "it is ", dtype,
            ", which needs floats named ", quote(name + "_scale"));
    QuantParams::ZeroPoints zero_points;
    if (const QuantizedTensor* stored = find(name + "_zero_point")) {
      for (const float zero : stored->codes().to_floats()) {
        require(magnitude(zero) < 0x1p24F && round_half_even(zero) == zero, "a zero point is ",
                zero, "; expected a code");
        zero_points.push_back(static_cast<std::int32_t>(zero));
      }
    }
    std::vector<float> list = scales->codes().to_floats();
    if (list.size() == 1 && zero_points.size() <= 1) {
      return QuantParams::per_tensor(list[0], zero_points.empty() ? 0 : zero_points[0]);
    }
    return QuantParams::per_axis(0, std::move(list), std::move(zero_points));
  }

  std::string path_;
  NamedTensors tensors_;
  std::multimap<std::string, const QuantizedTensor*> by_lowercase_;
  std::map<std::string, std::string> left_out_;  // types, by names in lower case
};

class NntrainerWeights final : public Weights {
 public:
  NntrainerWeights(Bytes file, std::string shown_path)
      : file_(std::move(file)), path_(std::move(shown_path)) {}

  bool is_named() const override { return false; }

  QuantizedTensor take(std::string_view /*layer*/, const Wanted& wanted) override {
    elements_ += wanted.shape.count();
    has_codes_ = has_codes_ || is_integer(wanted.saved_dtype);
    taken_.push_back({wanted.saved_dtype, wanted.saved_shape, wanted.earlier_dtype});
    try {
      const QuantizedTensor saved = with_lone_scale_per_tensor(
          read_nntrainer_tensor(file_, offset_, wanted.saved_dtype, wanted.saved_shape));
      return wanted.saved_transposed ? saved.transposed({1, 0}) : saved.reshaped(wanted.shape);
    } catch (const Error& error) {
      fail(error.fault(), "it needs its ", wanted.name, ", ", wanted.saved_dtype,
           wanted.saved_shape, ", from ", path_, ": ", error.what(), variants());
    }
  }

  void finish() const override {
    const std::string_view file = as_text(file_.span());
    if (!may_follow(file.substr(offset_))) {
      fail(Fault::bad_file, path_, " does not fit this model: its layers take ", offset_,
           " bytes, and the ", file.size() - offset_,
           " after them are not what NNTrainer saves there", variants());
    }
    const auto is_ending = [&](std::string_view rest) { return may_follow(rest); };
    within([&] { refuse_nntrainer_variants(file, taken_, is_ending); }, path_);
  }

 private:
  // Training leaves an epoch and an iteration, after Adam's mark and two moments for each weight
  // that it trains.
  bool may_follow(std::string_view rest) const {
    constexpr std::int64_t counters = 8;
    constexpr std::int64_t moment_bytes = 8;
    constexpr std::string_view mark = "adam";
    const std::int64_t moments = std::ssize(rest) - std::ssize(mark) - counters;
    const bool is_adam = rest.starts_with(mark) && moments >= 0 &&
                         moments <= moment_bytes * elements_ &&
                         (has_codes_ || moments % moment_bytes == 0);
    return rest.empty() || std::ssize(rest) == counters || is_adam;
  }

  std::string variants() const { return has_codes_ ? text(". ", nntrainer_variants) : ""; }

  Bytes file_;
  std::string path_;
  std::vector<SavedTensor> taken_;
  std::size_t offset_ = 0;
  std::int64_t elements_ = 0;
  bool has_codes_ = false;
};

// A .bin may start with any bytes, so the header's length must be believable too.
bool has_named_tensors(const Bytes& file) {
  if (!looks_like_tensor_file(file)) return false;
  constexpr std::uint32_t longest_header = 100'000'000;
  const std::uint32_t length = *file.as<std::uint32_t>();
  return length > 0 && length <= longest_header;
}

}  // namespace

std::unique_ptr<Weights> open_weights(const std::string& path) {
  const Bytes file = read_file(path);
  if (has_named_tensors(file)) return std::make_unique<NamedWeights>(file, printable(path));
  if (as_text(file.span()).starts_with("PK\x03\x04")) {
    fail(Fault::bad_file, printable(path),
         " is a zip archive, as torch.save writes; save the weights with safetensors");
  }
  return std::make_unique<NntrainerWeights>(file, printable(path));
}

}  // namespace kvant::core::ini
