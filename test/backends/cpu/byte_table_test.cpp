#include "backends/cpu/ops/byte_table.h"

#include <gtest/gtest.h>

#include "backends/cpu/instruction_sets.h"
#include "test/support/random.h"

namespace kvant::core::testing {
namespace {

// The lookup of a leaky ReLU between random encodings.
Operands leaky_lookup(Random& random) {
  const auto byte_type = [&] { return random.pick({DType::int8, DType::uint8}); };
  Operand input;
  Operand output;
  input.dtype = byte_type();
  input.quant = random.activation(input.dtype);
  output.dtype = byte_type();
  output.quant = random.activation(output.dtype, random.pick({0.05F, 2.0F, 4.0F, 30.0F}));
  const UnaryFunction leaky{UnaryOp::leaky_relu, random.pick({0.0F, 0.1F, 0.3F, 1.0F})};
  const Tensor table(output.dtype, {256});
  for (int byte = 0; byte < 256; ++byte) {
    const int code = input.dtype == DType::int8 && byte >= 128 ? byte - 256 : byte;
    table.data<std::uint8_t>()[byte] =
        static_cast<std::uint8_t>(output.quantizer()(leaky(input.dequantizer()(code))));
  }
  Operand entries;
  entries.constant = table;
  return {.inputs = {input, entries}, .outputs = {output}};
}

// Every way of looking up gives the table, for all bytes and a tail. Returns whether a line fits.
bool check_lookups(const Operands& lookup, cpu::Count count) {
  const auto line = cpu::fit_piecewise_linear(lookup);
  const auto* table = lookup.input(1).require_constant("a table").data<std::uint8_t>();
  std::vector<std::uint8_t> codes(count + read_slack);
  std::vector<std::uint8_t> expected(count + read_slack);
  for (cpu::Count i = 0; i < count; ++i) {
    codes[i] = static_cast<std::uint8_t>(i);
    expected[i] = table[i % 256];
  }
  for (const std::string& isa : cpu::available_instruction_sets()) {
    std::vector<std::uint8_t> entries(count + read_slack);
    cpu::look_up(cpu::micro_kernels(isa), line, table, codes.data(), entries.data(), count);
    EXPECT_EQ(entries, expected) << isa;
  }
  return line.has_value();
}

TEST(ByteTables, MostLeakyRelusAreTwoLinesAndAllGiveTheirTables) {
  int lines = 0;
  for (int seed = 0; seed < 500 && !HasFailure(); ++seed) {
    Random random(seed);
    lines += check_lookups(leaky_lookup(random), 256 + seed % 100) ? 1 : 0;
  }
  EXPECT_GT(lines, 400);
}

TEST(ByteTables, OneEntryOffItsLineIsKept) {
  for (int seed = 0; seed < 2000 && !HasFailure(); ++seed) {
    Random random(seed);
    const Operands lookup = leaky_lookup(random);
    lookup.input(1).require_constant("a table").data<std::uint8_t>()[seed % 256] +=
        random.pick({1, 255, 100});
    check_lookups(lookup, 256);
  }
}

}  // namespace
}  // namespace kvant::core::testing
