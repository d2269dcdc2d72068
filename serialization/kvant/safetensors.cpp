#include "serialization/kvant/safetensors.h"

#include <algorithm>
#include <bit>

#include "base/error.h"
#include "tensor/booleans.h"
#include "tensor/scalar.h"

namespace kvant::core {
namespace {

static_assert(std::endian::native == std::endian::little, "files hold little-endian data");

constexpr std::size_t length_bytes = 8;
constexpr std::uint64_t longest_header = 100'000'000;  // the format's own limit

constexpr std::pair<std::string_view, DType> safetensors_types[] = {
    {"F32", DType::float32}, {"F16", DType::float16},   {"I8", DType::int8},
    {"U8", DType::uint8},    {"I16", DType::int16},     {"U16", DType::uint16},
    {"I32", DType::int32},   {"I64", DType::int64},     {"BOOL", DType::boolean},
    {"F64", DType::float64}, {"BF16", DType::bfloat16}, {"U32", DType::uint32},
    {"U64", DType::uint64},
};

void check_header_length(std::uint64_t length) {
  if (length > longest_header) {
    fail(Fault::limit, "its header has ", length, " bytes; the limit is ", longest_header);
  }
}

bool is_known_type(std::string_view type) {
  return std::any_of(std::begin(safetensors_types), std::end(safetensors_types),
                     [&](const auto& known) { return known.first == type; });
}

Tensor entry_tensor(const std::string& type, const Shape& shape, const Bytes& bytes) {
  if (type == "BOOL" && !holds_only_booleans(bytes)) {
    fail(Fault::bad_file, "it holds a boolean that is neither 0 nor 1");
  }
  std::string known;
  for (const auto& [name, dtype] : safetensors_types) {
    if (name == type) return {dtype, shape, bytes};
    known += text(known.empty() ? "" : ", ", name);
  }
  fail(Fault::unsupported, "its type is ", quote(type), "; expected one of ", known);
}

std::string_view safetensors_name_of(DType dtype) {
  for (const auto& [name, known] : safetensors_types) {
    if (known == dtype) return name;
  }
  fail(Fault::invalid_argument, "safetensors has no type for ", dtype);
}

}  // namespace

SafetensorsReader::SafetensorsReader(const Bytes& file) {
  if (file.size() <= length_bytes) fail(Fault::bad_file, "it is cut off inside its header");
  std::uint64_t length = 0;
  std::memcpy(&length, file.data(), length_bytes);
  if (length > file.size() - length_bytes) {
    fail(Fault::bad_file, "it is cut off or damaged: its header needs ", length,
         " bytes, and there are ", file.size() - length_bytes);
  }
  check_header_length(length);
  header_text_ = as_text(file.slice(length_bytes, length).span());
  data_ = file.slice(length_bytes + length, file.size() - length_bytes - length);
  within(
      [&] {
        header_ = JsonTree::parse(header_text_);
        const JsonTree* metadata = header_.find(safetensors_metadata_key);
        if (metadata == nullptr || metadata->is_null()) return;
        for (const auto& [key, value] : metadata->members()) metadata_[key] = value.string();
      },
      "its header");
}

SafetensorsEntries SafetensorsReader::entries(std::map<std::string, std::string>* left_out) const {
  SafetensorsEntries entries;
  std::vector<std::pair<std::int64_t, std::int64_t>> ranges;
  const auto size = static_cast<std::int64_t>(data_.size());
  std::int64_t claimed = 0;
  const auto read_entry = [&](const std::string& name, const JsonTree& entry) {
    const Ints range = entry.at("data_offsets").integers();
    if (range.size() != 2 || range[0] < 0 || range[0] > range[1]) {
      fail(Fault::bad_file, "its offsets are ", to_text(range), "; expected a start and an end");
    }
    if (range[1] > size) {
      fail(Fault::bad_file, "the file is cut off: the data should reach byte ", range[1],
           ", and ends at ", size);
    }
    // Checked as it grows, so that overlapping entries cannot multiply the memory.
    if ((claimed += range[1] - range[0]) > size)
      fail(Fault::bad_file, "it overlaps another tensor");
    ranges.emplace_back(range[0], range[1]);
    const std::string& type = entry.at("dtype").string();
    if (left_out != nullptr && !is_known_type(type)) {
      (*left_out)[name] = type;
      return;
    }
    entries.emplace(name, entry_tensor(type, entry.at("shape").integers(),
                                       data_.slice(range[0], range[1] - range[0])));
  };
  for (const JsonTree::Member& member : header_.members()) {
    if (member.key == safetensors_metadata_key) continue;
    within([&] { read_entry(member.key, member.value); }, "tensor ", Quoted{member.key});
  }
  std::sort(ranges.begin(), ranges.end());
  ranges.emplace_back(size, size);
  std::int64_t covered = 0;
  for (const auto& [start, end] : ranges) {
    if (start != covered) {
      fail(Fault::bad_file, start < covered ? "tensors overlap" : "no tensor holds the data",
           " at byte ", std::min(start, covered));
    }
    covered = end;
  }
  return entries;
}

SafetensorsLayout::SafetensorsLayout(const SafetensorsEntries& entries) {
  std::uint64_t offset = 0;
  for (const int bits : {64, 32, 16, 8, 4}) {
    for (const auto& [name, tensor] : entries) {
      if (bits_of(tensor.dtype()) != bits) continue;
      const std::uint64_t end = offset + tensor.bytes().size();
      descriptions_.add(name,
                        Json::object({{"dtype", safetensors_name_of(tensor.dtype())},
                                      {"shape", Json::list(tensor.shape().dims())},
                                      {"data_offsets", Json::list(std::vector{offset, end})}}));
      data_.push_back(tensor.bytes().span());
      offset = end;
    }
  }
}

std::string SafetensorsLayout::header(const Json& metadata) const {
  Json object = Json::object({{safetensors_metadata_key, metadata}});
  object.add_members_of(descriptions_);
  std::string header = std::string(length_bytes, '\0') + object.text();
  header.resize(round_up(std::ssize(header), byte_alignment), ' ');
  const std::uint64_t length = header.size() - length_bytes;
  check_header_length(length);
  std::memcpy(header.data(), &length, length_bytes);
  return header;
}

}  // namespace kvant::core
