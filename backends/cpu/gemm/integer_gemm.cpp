#include <cstring>

#include "backends/cpu/gemm/dynamic_quantizer.h"
#include "backends/cpu/gemm/requantizer.h"
#include "backends/cpu/gemm/weighted_gemm.h"
#include "backends/cpu/gemm/wide_columns.h"

// Puts the int32 sums of 8-bit codes to work for each kind of input and output.
namespace kvant::core::cpu {
namespace {

struct ColumnsKey {
  FilterView view;
  TensorType weights;
  std::int64_t columns;
  std::optional<TensorType> bias;
  std::array<TensorType, 2> ends;  // the input's and the output's encodings
  bool is_dynamic;
  bool is_raw;

  bool operator==(const ColumnsKey&) const = default;
};

struct ColumnsOfBias {
  std::string bias;
  SharedColumns columns;
};

// With `is_raw`, for sums that are left as they are.
KVANT_SETUP SharedColumns columns_of(Context& context, const WeightedGemm& work, bool is_raw) {
  const GemmSpec& product = work.product;
  const auto make = [&] {
    const float scale = product.is_dynamic() ? 1 : product.left().quant.scale();
    return std::make_shared<const ColumnConstants>(
        column_zero_points(product), is_raw ? std::vector<Requantization>(work.shape.columns)
                                            : product.requantizations(scale, work.bias));
  };
  if (!context.weights->expects_other_shapes()) return make();
  const auto encoding = [](const TensorType& type) {
    return TensorType{type.dtype, {}, type.quant};
  };
  const ColumnsKey key{work.filters.view,
                       product.right(),
                       work.shape.columns,
                       product.bias(),
                       {encoding(product.left()), encoding(product.output())},
                       product.is_dynamic(),
                       is_raw};
  // The bias is no part of the key, or one that follows from the shapes would fill the cache.
  const std::string_view bias(static_cast<const char*>(work.bias),
                              key.bias ? key.bias->bytes() : 0);
  const auto first = context.weights->get(work.filters.source, key,
                                          [&] { return ColumnsOfBias{std::string(bias), make()}; });
  return first->bias == bias ? first->columns : make();
}

// With raw sums as its output, and unsigned codes around zero as its input.
KVANT_SETUP IntegerProblem bare_problem(const WeightedGemm& work, SharedColumns columns) {
  const TensorType& weights = work.product.right();
  IntegerProblem problem{.shape = work.shape,
                         .filters = work.filters,
                         .weight_dtype = weights.dtype,
                         .columns = std::move(columns),
                         .input_varies = !is_8_bit(work.product.left().dtype)};
  if (is_4_bit(weights.dtype)) {
    problem.weight_dtype = DType::int8;
    problem.filters.view.widened_from = weights.dtype;
    problem.filters.read = [read = work.filters.read] {
      const Tensor nibbles = read().codes();
      return Tensor::of_ints(DType::int8, nibbles.shape(), nibbles.to_ints());
    };
  }
  return problem;
}

KVANT_SETUP Kernel from_bytes(Context& context, const WeightedGemm& work) {
  const GemmSpec& product = work.product;
  IntegerProblem problem = bare_problem(work, columns_of(context, work, false));
  problem.input = byte_codes(product.left());
  if (!matvec_algorithm.suits(context.kernels, problem.shape, problem.filters))
    problem.output = direct_codes(product, problem.columns->requantizations);

  Kernel kernel;
  AfterRegion after = run_epilogue(context.kernels, work.epilogue, work.shape.columns);
  std::optional<Scratch<std::int32_t>> apart;
  if (!problem.output) {
    if (!Requantizer::works_in_place(product))
      apart = kernel.reserve<std::int32_t>(product.output().count());
    after = [requantizer = Requantizer(context.kernels, product, *problem.columns), apart, after](
                const Buffers& buffers, const Region& region) {
      requantizer.run(apart ? apart->in(buffers) : buffers.output<std::int32_t>(), buffers.output(),
                      region);
      if (after) after(buffers, region);
    };
  }
  PreparedGemm sums = prepare_algorithm(context, kernel, problem);
  kernel.name = "int8 " + sums.kind;
  kernel.run = [run = std::move(sums.run), after = std::move(after),
                apart](const Buffers& buffers) {
    run(buffers, {buffers.input(0), apart ? apart->in(buffers) : buffers.output(), nullptr,
                  after ? &after : nullptr});
  };
  return kernel;
}

KVANT_SETUP Kernel from_floats(Context& context, const WeightedGemm& work) {
  const GemmSpec& product = work.product;
  Kernel kernel;
  const DynamicCodes form = work.dynamic_codes();
  const std::int64_t runs = form.runs;
  std::optional<DynamicQuantizer> quantizer;
  if (!work.takes_codes) quantizer.emplace(context, kernel, form);
  const auto own_codes = kernel.reserve<std::uint8_t>(quantizer ? form.bytes() : 0);
  const auto quantized = [own_codes, is_given = work.takes_codes](const Buffers& buffers) {
    return is_given ? buffers.input<std::uint8_t>(0) : own_codes.in(buffers);
  };
  const auto parameters = [quantized](const Buffers& buffers) {
    return reinterpret_cast<const Dequantize*>(quantized(buffers));
  };
  const auto padding = kernel.reserve<std::uint8_t>(work.shape.batch);
  PreparedGemm sums =
      prepare_algorithm(context, kernel, bare_problem(work, columns_of(context, work, true)));
  const std::int64_t run_pixels = work.shape.batch * work.shape.pixels() / runs;
  AfterRegion after = [requantizer =
                           Requantizer(context.kernels, product, *columns_of(context, work, false),
                                       sums.column_sums),
                       epilogue = run_epilogue(context.kernels, work.epilogue, work.shape.columns),
                       parameters, run_pixels](const Buffers& buffers, const Region& region) {
    const std::int64_t end = region.first_pixel + region.pixels;
    for (Region part = region; part.first_pixel < end; part.first_pixel += part.pixels) {
      const std::int64_t run = part.first_pixel / run_pixels;
      part.pixels = min((run + 1) * run_pixels, end) - part.first_pixel;
      requantizer.run(buffers.output<std::int32_t>(), buffers.output(), part,
                      parameters(buffers)[run]);
    }
    if (epilogue) epilogue(buffers, region);
  };
  kernel.name = "dynamic int8 " + sums.kind;
  kernel.run = [=, run = std::move(sums.run), after = std::move(after),
                batch = work.shape.batch](const Buffers& buffers) {
    if (quantizer) quantizer->run(buffers, own_codes.in(buffers));
    for (std::int64_t item = 0; item < batch; ++item) {
      padding.in(buffers)[item] =
          static_cast<std::uint8_t>(parameters(buffers)[item * runs / batch].zero_point);
    }
    run(buffers,
        {quantized(buffers) + form.codes_offset(), buffers.output(), padding.in(buffers), &after});
  };
  return kernel;
}

// A 16-bit code less its zero point is 256 times its high byte less theirs, plus the same for the
// low bytes. So two passes over the same packed weights give sums that need more than 32 bits.
KVANT_SETUP Kernel from_halves(Context& context, const WeightedGemm& work) {
  const GemmSpec& product = work.product;
  Kernel kernel;
  const std::int64_t inputs = product.left().count();
  const std::int64_t columns = work.shape.columns;
  const std::uint16_t flip = product.left().dtype == DType::int16 ? 0x8000 : 0;
  const std::int32_t zero_point = product.left().quant.zero_point() + flip;
  const auto half = [&](int shift) {
    IntegerProblem problem = bare_problem(work, columns_of(context, work, true));
    problem.input.zero_point = static_cast<std::uint8_t>(zero_point >> shift);
    return prepare_algorithm(context, kernel, problem);
  };
  const PreparedGemm high = half(8);
  const PreparedGemm low = half(0);
  const auto high_bytes = kernel.reserve<std::uint8_t>(inputs);
  const auto low_bytes = kernel.reserve<std::uint8_t>(inputs);
  const auto high_sums = kernel.reserve<std::int32_t>(product.output().count());
  const auto low_sums = kernel.reserve<std::int32_t>(product.output().count());
  const SharedColumns endings = columns_of(context, work, false);
  const AfterRegion after =
      [=, &kernels = context.kernels, wide = WideColumns(endings->requantizations),
       fits = WideColumns::fit(product, endings->requantizations),
       requantizer = Requantizer(context.kernels, product, *endings),
       epilogue = run_epilogue(context.kernels, work.epilogue, work.shape.columns)](
          const Buffers& buffers, const Region& region) {
        for (std::int64_t pixel = region.first_pixel; pixel < region.first_pixel + region.pixels;
             ++pixel) {
          const std::int64_t first = pixel * columns + region.first_column;
          const std::int32_t* highs = high_sums.in(buffers) + first;
          std::int32_t* lows = low_sums.in(buffers) + first;
          if (fits)
            kernels.scale_wide_sums(wide.from(region.first_column), highs, lows,
                                    as_count(region.columns));
          for (std::int64_t c = 0; !fits && c < region.columns; ++c) {
            const Requantization& ending = endings->requantizations[region.first_column + c];
            const std::int64_t sum = std::int64_t{highs[c]} * 256 + lows[c] + ending.integer_bias;
            lows[c] = bit_cast<std::int32_t>(
                scale_sum(static_cast<float>(sum), ending.multiplier, ending.bias));
          }
          requantizer.store(reinterpret_cast<const float*>(lows), buffers.output(), first,
                            region.columns);
        }
        if (epilogue) epilogue(buffers, region);
      };
  kernel.name = "int16 " + high.kind;
  kernel.run = [=](const Buffers& buffers) {
    const auto* codes = buffers.input<std::uint16_t>(0);
    std::uint8_t* highs = high_bytes.in(buffers);
    std::uint8_t* lows = low_bytes.in(buffers);
    for (std::int64_t i = 0, count = inputs, sign = flip; i < count; ++i) {
      highs[i] = static_cast<std::uint8_t>((codes[i] ^ sign) >> 8);
      lows[i] = static_cast<std::uint8_t>(codes[i]);
    }
    high.run(buffers, {highs, high_sums.in(buffers)});
    low.run(buffers, {lows, low_sums.in(buffers), nullptr, &after});
  };
  return kernel;
}

}  // namespace

KVANT_SETUP Kernel prepare_integer_gemm(Context& context, const WeightedGemm& work) {
  if (work.product.is_dynamic()) return from_floats(context, work);
  return is_16_bit(work.product.left().dtype) ? from_halves(context, work)
                                              : from_bytes(context, work);
}

}  // namespace kvant::core::cpu
