#include "tensor/block_types.h"

#include <algorithm>
#include <numeric>

#include "tensor/block_format.h"

namespace kvant::core {
namespace {

using FieldKind = BlockForm::Fields;

// In the order of `DType`.
// clang-format off
constexpr BlockType block_types[] = {
    /* q4_0 */ {block_forms[0], 18, 0, {{2, 4, 16}}},
    /* q4_1 */ {block_forms[1], 20, 0, {{4, 4, 16}}},
    /* q5_0 */ {block_forms[2], 22, 0, {{6, 4, 16}, {2, 1, 1}}},
    /* q5_1 */ {block_forms[3], 24, 0, {{8, 4, 16}, {4, 1, 1}}},
    /* q8_0 */ {block_forms[4], 34, 0, {{2, 8, 32}}},
    /* q2_k */ {block_forms[5], 84, 80, {{16, 2, 32}}, {{0, 4, 16}}},
    /* q3_k */ {block_forms[6], 110, 108, {{32, 2, 32}, {0, 1, 32}}, {{96, 4, 8}, {104, 2, 4}}},
    /* q4_k */ {block_forms[7], 144, 0, {{16, 4, 32}}, {}, 4},
    /* q5_k */ {block_forms[8], 176, 0, {{48, 4, 32}, {16, 1, 32}}, {}, 4},
    /* q6_k */ {block_forms[9], 210, 208, {{0, 4, 64}, {128, 2, 32}}, {{192, 8, 16}}},
    /* iq4_nl */ {block_forms[10], 18, 0, {{2, 4, 16}}},
    /* iq4_xs */ {block_forms[11], 136, 0, {{8, 4, 16}}, {{4, 4, 1}, {2, 2, 1}}},
};
// clang-format on

constexpr std::uint64_t each_byte = 0x0101010101010101;

// The eight numbers of a plane that start at number `first`, one in each byte.
std::uint64_t eight_of(const BitPlane& plane, const std::uint8_t* bytes, int first) {
  const int per_byte = 8 >> __builtin_ctz(plane.bits);
  std::uint64_t eight = 0;
  if (plane.run >= 8) {
    const int runs = first >> __builtin_ctz(plane.run);
    std::memcpy(&eight,
                bytes + (runs >> __builtin_ctz(per_byte)) * plane.run + (first & (plane.run - 1)),
                8);
    eight >>= (runs & (per_byte - 1)) * plane.bits;
  } else if (plane.run == 1 && plane.bits == 1) {
    eight = ((bytes[first / 8] * each_byte & 0x8040201008040201) + 0x7f * each_byte) >> 7;
  } else if (plane.run == 1 && plane.bits == 4) {
    std::memcpy(&eight, bytes + first / 2, 4);
    eight = (eight | eight << 16) & 0x0000ffff0000ffff;
    eight = (eight | eight << 8) & 0x00ff00ff00ff00ff;
    eight |= eight << 4;
  } else {
    for (int i = 0; i < 8; ++i) {
      const int runs = (first + i) / plane.run;
      const std::uint64_t byte = bytes[runs / per_byte * plane.run + (first + i) % plane.run];
      eight |= byte >> runs % per_byte * plane.bits << 8 * i;
    }
  }
  return eight & ((1U << plane.bits) - 1) * each_byte;
}

void read_planes(const BitPlane (&planes)[2], const std::uint8_t* block, int count,
                 std::uint8_t flip, std::uint8_t* numbers) {
  const BitPlane low = planes[0];
  const BitPlane high = planes[1];
  for (int first = 0; first < count; first += 8) {
    std::uint64_t eight = eight_of(low, block + low.offset, first) ^ flip * each_byte;
    if (high.bits > 0) eight |= eight_of(high, block + high.offset, first) << low.bits;
    std::memcpy(numbers + first, &eight, 8);
  }
}

// Into zeros.
void write_planes(const BitPlane (&planes)[2], const std::uint8_t* numbers, int count,
                  std::uint8_t flip, std::uint8_t* block) {
  int below = 0;
  for (const BitPlane plane : planes) {
    std::uint8_t* bytes = block + plane.offset;
    for (int first = 0; plane.bits > 0 && first < count; bytes += plane.run) {
      for (int shift = 0; shift < 8; shift += plane.bits, first += plane.run) {
        for (int i = 0; i < plane.run; ++i)
          bytes[i] |= ((numbers[first + i] ^ flip) >> below & ((1 << plane.bits) - 1)) << shift;
      }
    }
    below += plane.bits;
  }
}

// Of twelve bytes, the first eight hold four scales and four minimums, and above them the high bits
// of the other four of each. Their low bits fill the last four bytes.
void read_folded(const std::uint8_t* bytes, std::uint8_t* fields) {
  for (int i = 0; i < 8; ++i) {
    const int side = i / 4;
    fields[8 * side + i % 4] = bytes[i] & 63;
    fields[8 * side + i % 4 + 4] = (bytes[8 + i % 4] >> 4 * side & 15) | bytes[i] >> 6 << 4;
  }
}

void write_folded(const std::uint8_t* fields, std::uint8_t* bytes) {
  for (int i = 0; i < 8; ++i) {
    const int side = i / 4;
    const int late = fields[8 * side + i % 4 + 4];
    bytes[i] = fields[8 * side + i % 4] | late >> 4 << 6;
    bytes[8 + i % 4] |= (late & 15) << 4 * side;
  }
}

std::uint8_t flip_of(int bits) { return bits == 8 ? 0x80 : 0; }

float block_scale(const UnpackedBlock& block, const BlockForm& form) {
  return form.has_float_scale ? bit_cast<float>(block.scale)
                              : widen_half(static_cast<std::uint16_t>(block.scale));
}

auto fields_of(const UnpackedBlock& block) {
  return [&block](int index, int zero) { return static_cast<float>(block.fields[index] - zero); };
}

}  // namespace

const BlockType& block_type(DType dtype) {
  return block_types[static_cast<int>(dtype) - static_cast<int>(DType::q4_0)];
}

float UnpackedBlock::group_scale(const BlockForm& form, int group) const {
  return form.group_scale(block_scale(*this, form), group, fields_of(*this));
}

float UnpackedBlock::group_offset(const BlockForm& form, int group) const {
  return form.group_offset(block_scale(*this, form), widen_half(min), form.groups(), group,
                           fields_of(*this));
}

void UnpackedBlock::dequantize(const BlockForm& form, float* floats) const {
  for (int group = 0, term = 0; term < form.terms; ++group) {
    const float factor = group_scale(form, group);
    const float offset = form.has_offsets() ? group_offset(form, group) : -0.0F;
    for (const int end = term + form.group(); term < end; ++term)
      floats[term] = factor * static_cast<float>(centred(form, term)) + offset;
  }
}

bool BlockCodec::accepts(const TensorType& type) {
  const std::int64_t size = type.quant.block_size();
  return is_block(type.dtype) ||
         ((is_4_bit(type.dtype) || is_8_bit(type.dtype)) && type.shape.rank() == 2 && size > 0 &&
          type.quant.axis() == 1 && size % run_terms == 0 && type.shape[1] % size == 0);
}

BlockCodec::BlockCodec(const TensorType& type) : params_(type.quant) {
  if (is_block(type.dtype)) {
    type_ = block_type(type.dtype);
    flip_ = flip_of(type_.form.bits);
    return;
  }
  const BlockFormat& format = params_.blocks()->format();
  BlockForm& form = type_.form;
  form.terms = static_cast<int>(std::gcd(params_.block_size(), std::int64_t{most_block_terms}));
  form.bits = bits_of(type.dtype);
  form.zero = 1 << (form.bits - 1);
  form.has_float_scale = format.scales == DType::float32;
  flip_ = static_cast<std::uint8_t>(-lowest_code(type.dtype));
  if (format.zero_points || params_.zero_point() + flip_ != form.zero) {
    form.fields = FieldKind::zero_point;
    form.field_bits = form.bits;
  }
  type_.bytes = form.terms * form.bits / 8;
  type_.codes[0] = {0, static_cast<std::uint8_t>(form.bits),
                    static_cast<std::uint8_t>(form.bits == 8 ? 8 : 1)};
  blocks_per_scale_ = params_.block_size() / form.terms;
}

void BlockCodec::read(const void* data, std::int64_t index, UnpackedBlock& block) const {
  const BlockForm& form = type_.form;
  const auto* bytes = static_cast<const std::uint8_t*>(data) + index * type_.bytes;
  read_planes(type_.codes, bytes, form.terms, flip_, block.codes);
  if (params_) {
    const std::int64_t parameter = index / blocks_per_scale_;
    const float scale = params_.scale(parameter);
    block.scale = form.has_float_scale ? bit_cast<std::uint32_t>(scale) & scale_bits_mask
                                       : narrow_to_half(scale);
    block.fields[0] = static_cast<std::uint8_t>(params_.zero_point(parameter) + flip_);
    return;
  }
  const std::uint8_t* halves = bytes + type_.scale_offset;
  block.scale = halves[0] | halves[1] << 8;
  if (form.has_min) block.min = halves[2] | halves[3] << 8;
  if (type_.folded_fields > 0) return read_folded(bytes + type_.folded_fields, block.fields);
  read_planes(type_.fields, bytes, form.field_count(), flip_of(form.field_bits), block.fields);
}

void BlockCodec::write(const UnpackedBlock& block, std::int64_t index, void* data) const {
  const BlockForm& form = type_.form;
  std::uint8_t bytes[most_block_terms];
  std::fill_n(bytes, type_.bytes, 0);
  write_planes(type_.codes, block.codes, form.terms, flip_, bytes);
  if (!params_) {
    std::memcpy(bytes + type_.scale_offset, &block.scale, 2);
    if (form.has_min) std::memcpy(bytes + type_.scale_offset + 2, &block.min, 2);
    if (type_.folded_fields > 0) write_folded(block.fields, bytes + type_.folded_fields);
    write_planes(type_.fields, block.fields, form.field_count(), flip_of(form.field_bits), bytes);
  }
  std::memcpy(static_cast<std::uint8_t*>(data) + index * type_.bytes, bytes, type_.bytes);
}

}  // namespace kvant::core
