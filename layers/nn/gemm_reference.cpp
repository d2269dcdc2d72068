#include "layers/nn/gemm.h"
#include "tensor/elements.h"

namespace kvant::core {
namespace {

// Calls `finish(row, column, sum)` for every output.
template <class Sum, class Element>
class Summation {
 public:
  Summation(Kernel& kernel, const GemmSpec::Layout& layout, GemmIndexing terms)
      : layout_(layout),
        terms_(std::move(terms)),
        elements_(kernel.reserve<std::int64_t>(layout.depth)),
        patch_(kernel.reserve<Element>(layout.depth)) {}

  template <class Finish>
  void run(const Buffers& buffers, const Element* left, const Element* right,
           const Finish& finish) const {
    const CancelFlag& cancelled = CancelScope::current();
    std::int64_t* elements = elements_.in(buffers);
    Element* patch = patch_.in(buffers);
    const std::int64_t group_columns = layout_.columns / terms_.groups;
    for (std::int64_t row = 0; row < terms_.rows; ++row) {
      const Element* filters = right + (terms_.right_start ? terms_.right_start(row) : 0);
      for (std::int64_t column = 0; column < layout_.columns; ++column) {
        if (is_set(cancelled)) return;
        if (column % group_columns == 0) {
          terms_.left_elements(row, column / group_columns, elements);
          for (std::int64_t k = 0; k < layout_.depth; ++k) {
            patch[k] = elements[k] < 0 ? Element{0} : left[elements[k]];
          }
        }
        finish(row, column, dot(patch, filters + column * terms_.column_stride));
      }
    }
  }

 private:
  Sum dot(const Element* patch, const Element* filter) const {
    Sum sum = 0;
    for (std::int64_t k = 0; k < layout_.depth; ++k) {
      const Element weight = filter[k * terms_.term_stride];
      if constexpr (std::is_floating_point_v<Sum>) {
        sum = fused_multiply_add(patch[k], weight, sum);
      } else {
        sum += static_cast<Sum>(std::int64_t{patch[k]} * weight);
      }
    }
    return sum;
  }

  GemmSpec::Layout layout_;
  GemmIndexing terms_;
  Scratch<std::int64_t> elements_;
  Scratch<Element> patch_;
};

void subtract_zero_points(const TensorType& type, const void* codes, std::int32_t* centred) {
  const ParameterIndex parameter_of(type.quant, type.shape);
  for (std::int64_t i = 0, count = type.count(); i < count; ++i) {
    centred[i] = static_cast<std::int32_t>(load_integer(type.dtype, codes, i) -
                                           type.quant.zero_point(parameter_of(i)));
  }
}

// Returns the scale that it chose.
float quantize_dynamically(const float* floats, std::int64_t count, std::int32_t* centred) {
  const Quantize quantize = dynamic_quantizer_of(floats, count);
  for (std::int64_t i = 0; i < count; ++i) {
    centred[i] = static_cast<std::int32_t>(quantize(floats[i]) - quantize.rounding.zero_point);
  }
  return quantize.scale;
}

KVANT_SETUP Kernel exact_reference(const GemmSpec& product, GemmIndexing terms) {
  Kernel kernel;
  const bool per_row = product.options().dynamic == GemmOptions::Dynamic::per_row;
  const std::int64_t runs = per_row ? terms.dynamic_rows : 1;
  const std::int64_t rows_per_run = terms.rows / runs;
  const std::int64_t columns = product.layout().columns;
  const auto left = kernel.reserve<std::int32_t>(product.left().count());
  const auto right = kernel.reserve<std::int32_t>(product.right().count());
  const auto run_scales = kernel.reserve<float>(runs);
  const auto requantizations = kernel.reserve<Requantization>(columns);
  // Unsigned, so that plain int32 operands wrap; codes never reach 2^63.
  const Summation<std::uint64_t, std::int32_t> summation(kernel, product.layout(),
                                                         std::move(terms));
  const QuantParams::Scales row_scales = product.left().quant.scales();

  kernel.run = [=](const Buffers& buffers) {
    if (product.is_dynamic()) {
      const std::int64_t length = product.left().count() / runs;
      for (std::int64_t i = 0; i < runs; ++i) {
        run_scales.in(buffers)[i] = quantize_dynamically(buffers.input<float>(0) + i * length,
                                                         length, left.in(buffers) + i * length);
      }
    } else {
      subtract_zero_points(product.left(), buffers.input(0), left.in(buffers));
    }
    subtract_zero_points(product.right(), buffers.input(1), right.in(buffers));

    const TensorType& output = product.output();
    const Clamp& clamp = product.options().clamp;
    const Rounding rounding = clamp.rounding(output);
    const void* bias = product.has_bias() ? buffers.input(2) : nullptr;
    const bool requantizations_vary = runs > 1 || row_scales.size() > 1;
    const auto finish = [&](std::int64_t row, std::int64_t column, std::uint64_t sum) {
      Requantization& ending = requantizations.in(buffers)[column];
      if (row == 0 || requantizations_vary) {
        const float scale = product.is_dynamic() ? run_scales.in(buffers)[row / rows_per_run]
                                                 : row_scales[row % std::ssize(row_scales)];
        ending = product.ending(column, scale, bias);
      }
      const std::int64_t place = row * columns + column;
      const auto total = static_cast<std::int64_t>(sum + ending.integer_bias);
      const float scaled = scale_sum(static_cast<float>(total), ending.multiplier, ending.bias);
      if (is_float(output.dtype)) {
        store_float(output.dtype, buffers.output(), place, clamp(scaled));
      } else {
        store_integer(output.dtype, buffers.output(), place,
                      output.quant ? rounding(scaled) : total);
      }
    };
    summation.run(buffers, left.in(buffers), right.in(buffers), finish);
  };
  return kernel;
}

KVANT_SETUP Kernel float_reference(const GemmSpec& product, GemmIndexing terms) {
  Kernel kernel;
  const auto left = kernel.reserve<float>(product.left().count());
  const auto right = kernel.reserve<float>(product.right().count());
  const auto biases = kernel.reserve<float>(product.layout().columns);
  const auto results = kernel.reserve<float>(product.output().count());
  const Summation<float, float> summation(kernel, product.layout(), std::move(terms));

  kernel.run = [=](const Buffers& buffers) {
    const std::int64_t columns = product.layout().columns;
    product.left().read_floats(buffers.input(0), left.in(buffers));
    product.right().read_floats(buffers.input(1), right.in(buffers));
    for (std::int64_t column = 0; column < columns; ++column) {
      biases.in(buffers)[column] =
          product.has_bias() ? product.real_bias(column, buffers.input(2)) : 0;
    }
    summation.run(buffers, left.in(buffers), right.in(buffers),
                  [&](std::int64_t row, std::int64_t column, float sum) {
                    results.in(buffers)[row * columns + column] =
                        product.options().clamp(sum + biases.in(buffers)[column]);
                  });
    product.output().write_floats(results.in(buffers), buffers.output());
  };
  return kernel;
}

}  // namespace

KVANT_SETUP Kernel gemm_reference(const GemmSpec& product, GemmIndexing terms) {
  return product.is_exact() ? exact_reference(product, std::move(terms))
                            : float_reference(product, std::move(terms));
}

}  // namespace kvant::core
