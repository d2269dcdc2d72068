#include "serialization/kvant/kvant_file.h"

#include <algorithm>

#include "base/error.h"
#include "base/limits.h"
#include "serialization/kvant/checksum.h"
#include "serialization/kvant/safetensors.h"
#include "serialization/kvant/stored_text.h"
#include "serialization/saving.h"

namespace kvant::core {
namespace {

constexpr std::string_view file_version = "2";
constexpr std::string_view first_version = "1";

// Either of the first two marks a file as ours, and then both checksums must hold.
constexpr const char* version_key = "kvant.version";
constexpr const char* header_checksum_key = "kvant.header_xxh3";
constexpr const char* data_checksum_key = "kvant.data_xxh3";
constexpr const char* encodings_key = "kvant.encodings";
constexpr const char* graphs_key = "kvant.graphs";
constexpr const char* entries_key = "kvant.entries";
constexpr std::string_view metadata_prefix = "metadata.";

// Our headers start so. The checksum follows, and covers the rest of the header.
constexpr std::string_view header_start = R"({"__metadata__":{"kvant.header_xxh3":")";

// The narrowest type in which NumPy's `code - zero_point` cannot wrap around.
DType zero_point_type(DType codes) {
  return is_4_bit(codes) ? DType::int8 : (is_8_bit(codes) ? DType::int16 : DType::int32);
}

// Safetensors has no such types.
bool is_stored_as_bytes(DType dtype) { return is_4_bit(dtype) || is_block(dtype); }

// An app can write any byte into a tensor. In a file a boolean is 0 or 1, and a spare nibble is 0.
Tensor without_stray_bits(const Tensor& codes) {
  const bool has_spare_nibble = is_4_bit(codes.dtype()) && codes.count() % 2 != 0;
  if (!has_spare_nibble && codes.dtype() != DType::boolean) return codes;
  const Bytes copy = Bytes::copy_of(codes.data(), codes.bytes().size());
  const std::span bytes(copy.as<std::uint8_t>(), copy.size());
  if (has_spare_nibble) {
    bytes.back() &= 15;
  } else {
    for (std::uint8_t& byte : bytes) byte = byte != 0 ? 1 : 0;
  }
  return {codes.dtype(), codes.shape(), copy};
}

// In the order of `entry_names`.
std::vector<Tensor> entry_tensors(const QuantizedTensor& tensor) {
  const Tensor codes = without_stray_bits(tensor.codes());
  const QuantParams& params = tensor.params();
  std::vector<Tensor> parts = {codes};
  if (is_stored_as_bytes(codes.dtype())) {
    parts[0] = {DType::uint8, {static_cast<std::int64_t>(codes.bytes().size())}, codes.bytes()};
  }
  if (!params) return parts;
  const Shape shape = params.parameter_shape(codes.shape());
  parts.push_back(Tensor::of_floats(shape, params.scales()));
  parts.push_back(Tensor::of_ints(zero_point_type(codes.dtype()), shape,
                                  {params.zero_points().begin(), params.zero_points().end()}));
  return parts;
}

Json encoding_of(const QuantizedTensor& tensor) {
  Json object = Json::object({{"dtype", to_text(tensor.codes().dtype())},
                              {"shape", Json::list(tensor.codes().shape().dims())}});
  describe_scheme(tensor.params(), object);
  return object;
}

Tensor take_entry(SafetensorsEntries& entries, const std::string& name) {
  const auto found = entries.extract(name);
  if (!found) fail(Fault::bad_file, "the entry ", quote(name), " is missing");
  return found.mapped();
}

QuantizedTensor take_encoded(SafetensorsEntries& entries, const std::string& name,
                             const JsonTree& encoding) {
  encoding.allow_only({"dtype", "shape", "scheme", "axis", "block_size"});
  const Tensor stored = take_entry(entries, name);
  const Tensor codes(restored_dtype(encoding.at("dtype").string()), encoding.at("shape").integers(),
                     stored.bytes());
  require(is_stored_as_bytes(codes.dtype()) ? stored.dtype() == DType::uint8 : stored == codes,
          "it is stored as ", stored.dtype(), stored.shape(), " but described as ", codes.dtype(),
          codes.shape());
  if (encoding.find("scheme") == nullptr) return codes;
  const Tensor scales = take_entry(entries, name + "_scale");
  const Ints zero_points = take_entry(entries, name + "_zero_point").to_ints();
  require(scales.dtype() == DType::float32, "its scales are ", scales.dtype(),
          "; expected float32");
  return {codes, restored_params(encoding, scales.to_floats(), zero_points)};
}

std::string_view metadata_or_empty(const SafetensorsReader& reader, const char* key) {
  const auto found = reader.metadata().find(key);
  return found == reader.metadata().end() ? std::string_view() : found->second;
}

void check_version_and_header(const SafetensorsReader& reader) {
  const std::string_view version = metadata_or_empty(reader, version_key);
  const std::string_view header = reader.header_text();
  const std::size_t covered = header_start.size() + checksum_digits;
  const bool is_whole = header.starts_with(header_start) && header.size() >= covered &&
                        header.substr(header_start.size(), checksum_digits) ==
                            checksum({bytes_in(header.substr(covered))});
  if (!version.empty() && version != file_version && version != first_version) {
    fail(Fault::unsupported, "it has format version ", printable(version.substr(0, 20)),
         "; this Kvant reads up to version ", file_version, ", so a newer one is needed",
         is_whole ? "" : ", unless the file is damaged");
  }
  if (version.empty() || !is_whole) {
    fail(Fault::bad_file,
         "its header does not match its checksum: it is damaged, or another program rewrote it");
  }
}

// A model had one entry, with no name, whose graph is `main`. For that graph, see version_1.h.
void migrate_from_version_1(TensorFile& file) {
  file.is_version_1 = true;
  file.entries = file.graphs.empty() ? "" : R"([{"graph":"main"}])";
}

TensorFile read_kvant_content(const SafetensorsReader& reader) {
  check_version_and_header(reader);
  SafetensorsEntries entries = reader.entries();
  if (metadata_or_empty(reader, data_checksum_key) != checksum({reader.data().span()})) {
    fail(Fault::bad_file, "its data does not match its checksum: it is damaged");
  }
  TensorFile file{.graphs = std::string(metadata_or_empty(reader, graphs_key))};
  file.entries = metadata_or_empty(reader, entries_key);
  if (metadata_or_empty(reader, version_key) == first_version) migrate_from_version_1(file);
  const JsonTree encodings = JsonTree::parse(metadata_or_empty(reader, encodings_key));
  for (const JsonTree::Member& member : encodings.members()) {
    file.tensors[restored_bytes(member.key)] =
        within([&] { return take_encoded(entries, member.key, member.value); }, "tensor ",
               quote(member.key));
  }
  for (const auto& [name, tensor] : entries) file.tensors[restored_bytes(name)] = tensor;
  for (const auto& [key, content] : reader.metadata()) {
    if (!key.starts_with(metadata_prefix)) continue;
    file.metadata[restored_bytes(key.substr(metadata_prefix.size()))] = restored_bytes(content);
  }
  return file;
}

}  // namespace

bool looks_like_tensor_file(const Bytes& bytes) {
  const std::string_view content = as_text(bytes.span());
  // The upper half of the header's length, and the header's first byte.
  constexpr std::string_view zeros_and_brace("\0\0\0\0{", 5);
  return content.size() > 8 && (content.substr(4).starts_with(zeros_and_brace) ||
                                content.substr(8).starts_with(header_start));
}

TensorFile parse_tensor_file(const Bytes& bytes) {
  if (!looks_like_tensor_file(bytes)) {
    fail(Fault::bad_file,
         bytes.size() == 0 ? "it is empty" : "it has another format, or is cut off",
         "; expected a .kvant or safetensors file");
  }
  const SafetensorsReader reader(bytes);
  if (reader.metadata().contains(version_key) || reader.metadata().contains(header_checksum_key)) {
    return read_kvant_content(reader);
  }
  TensorFile file{.metadata = reader.metadata()};
  SafetensorsEntries entries = reader.entries(&file.left_out);
  for (auto& [name, tensor] : entries) {
    if (is_float(tensor.dtype()) && is_rare(tensor.dtype())) tensor = dequantize(tensor);
  }
  file.tensors = {entries.begin(), entries.end()};
  return file;
}

std::vector<std::string> entry_names(const std::string& name, const QuantizedTensor& tensor) {
  if (!tensor.params()) return {name};
  return {name, name + "_scale", name + "_zero_point"};
}

std::int64_t save_tensor_file(const std::string& path, const TensorFile& file) {
  refuse_foreign_name(path);
  SafetensorsEntries entries;
  Json encodings = Json::object();
  for (const auto& [name, tensor] : file.tensors) {
    require(name != safetensors_metadata_key, "the name ", quote(name), " is reserved");
    const std::vector<std::string> names = entry_names(stored_bytes(name), tensor);
    const std::vector<Tensor> parts = entry_tensors(tensor);
    for (std::size_t i = 0; i < parts.size(); ++i) {
      require(entries.emplace(names[i], parts[i]).second, "the name ", quote(names[i]),
              " is taken by a quantized tensor's parameters; rename one of the two");
    }
    if (tensor.params() || is_stored_as_bytes(tensor.codes().dtype())) {
      encodings.add(names[0], encoding_of(tensor));
    }
  }
  const SafetensorsLayout layout(entries);
  Json metadata = Json::object({{header_checksum_key, std::string(checksum_digits, '0')},
                                {version_key, file_version},
                                {data_checksum_key, checksum(layout.data())},
                                {encodings_key, encodings.text()}});
  if (!file.entries.empty()) metadata.add(entries_key, file.entries);
  if (!file.graphs.empty()) metadata.add(graphs_key, file.graphs);
  for (const auto& [key, content] : file.metadata) {
    metadata.add(text(metadata_prefix, stored_bytes(key)), stored_bytes(content));
  }
  std::string header = layout.header(metadata);
  const std::size_t place = header.find(header_start, 8) + header_start.size();
  header.replace(place, checksum_digits,
                 checksum({bytes_in(header).subspan(place + checksum_digits)}));

  ByteSpans pieces = layout.data();
  pieces.insert(pieces.begin(), bytes_in(header));
  std::int64_t size = 0;
  for (const auto piece : pieces) size += std::ssize(piece);
  if (size > max_bytes) {
    fail(Fault::limit, "the file would have ", size, " bytes; the limit is ", max_bytes);
  }
  write_file(path, pieces);
  return size;
}

std::int64_t save_tensors(const std::string& path, const NamedTensors& tensors) {
  return save_tensor_file(path, {tensors});
}

}  // namespace kvant::core
