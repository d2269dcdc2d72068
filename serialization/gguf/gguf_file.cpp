#include "serialization/gguf/gguf_file.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/error.h"
#include "base/limits.h"
#include "base/mapping.h"
#include "base/memory_budget.h"
#include "serialization/files.h"
#include "tensor/scalar.h"

namespace kvant::core::gguf {
namespace {

// ggml's names, by their numbers. Those in lower case are Kvant's too.
constexpr char tensor_type_names[][9] = {
    "float32", "float16", "q4_0",    "q4_1",  "",        "",      "q5_0",     "q5_1",
    "q8_0",    "Q8_1",    "q2_k",    "q3_k",  "q4_k",    "q5_k",  "q6_k",     "Q8_K",
    "IQ2_XXS", "IQ2_XS",  "IQ3_XXS", "IQ1_S", "iq4_nl",  "IQ3_S", "IQ2_S",    "iq4_xs",
    "int8",    "int16",   "int32",   "int64", "float64", "IQ1_M", "bfloat16", "",
    "",        "",        "TQ1_0",   "TQ2_0", "",        "",      "",         "MXFP4"};

DType tensor_type(std::uint32_t number) {
  const std::string_view name =
      number < std::size(tensor_type_names) ? tensor_type_names[number] : "";
  if (const auto dtype = dtype_named(name)) return *dtype;
  fail(Fault::unsupported, "its type is ",
       name.empty() ? text("number ", number) : std::string(name),
       " (supported: F32, F16, BF16, Q4_0, Q4_1, Q5_0, Q5_1, Q8_0, Q2_K to Q6_K, IQ4_NL, IQ4_XS)");
}

class HeaderReader {
 public:
  explicit HeaderReader(std::string_view file) : file_(file) {}

  std::size_t place() const { return place_; }

  std::string_view take(std::uint64_t size) {
    if (size > file_.size() - place_) {
      fail(Fault::bad_file, size, " bytes are needed at byte ", place_, ", but the file ends at ",
           file_.size(), ": it is cut off or damaged");
    }
    if (place_ + size > most_header_bytes)
      fail(Fault::limit, "the header is longer than ", most_header_bytes, " bytes");
    place_ += size;
    return file_.substr(place_ - size, size);
  }

  std::uint64_t number(std::size_t size) {
    std::uint64_t value = 0;
    std::memcpy(&value, take(size).data(), size);
    return value;
  }

  std::uint64_t count(std::string_view what, std::uint64_t most, std::size_t size = 8) {
    const std::uint64_t value = number(size);
    if (value > most) fail(Fault::limit, "it declares ", value, " ", what, "; the limit is ", most);
    return value;
  }

  std::string_view string() { return take(number(8)); }
  std::string name() { return std::string(take(count("bytes for a name", max_name_bytes))); }

  std::string value() {
    std::uint64_t type = number(4);
    if (type == string_type) return std::string(string());
    const bool is_list = type == list_type;
    if (is_list) type = number(4);
    std::string words;
    // Each item takes at least a byte, so a false count soon meets the end.
    for (std::uint64_t left = is_list ? number(8) : 1; left > 0; --left) append_item(type, words);
    if (type != string_type && !words.empty()) words.pop_back();
    check_budget(std::ssize(words));
    words.shrink_to_fit();
    return words;
  }

 private:
  static constexpr std::uint64_t string_type = 8;
  static constexpr std::uint64_t list_type = 9;

  void append_item(std::uint64_t type, std::string& words) {
    using enum DType;
    static constexpr DType types[] = {uint8,   int8,  uint16, int16,  uint32, int32,  float32,
                                      boolean, uint8, uint8,  uint64, int64,  float64};
    if (type == list_type || type >= std::size(types)) {
      fail(Fault::unsupported, "its type is ",
           type == list_type ? "a list of lists" : text("number ", type), ", which is unknown");
    }
    char digits[32];
    if (type == string_type) {
      const std::string_view item = string();
      words.append(digits, std::to_chars(digits, std::end(digits), item.size()).ptr) += ':';
      words += item;
      return;
    }
    const DType dtype = types[type];
    const std::uint64_t bits = number(bytes_of(dtype));
    const auto print = [&](auto x) { return std::to_chars(digits, std::end(digits), x).ptr; };
    char* end = nullptr;
    if (is_float(dtype)) {
      end = dtype == float32 ? print(bit_cast<float>(static_cast<std::uint32_t>(bits)))
                             : print(bit_cast<double>(bits));
    } else {
      const int spare = lowest_code(dtype) < 0 ? 64 - bits_of(dtype) : 0;
      end =
          dtype == uint64 ? print(bits) : print(static_cast<std::int64_t>(bits << spare) >> spare);
    }
    words.append(digits, end) += ' ';
  }

  std::string_view file_;
  std::size_t place_ = 0;
};

struct TensorPlace {
  std::string name;
  DType dtype;
  Shape shape;
};

std::pair<std::uint64_t, TensorPlace> read_place(HeaderReader& header, std::string name) {
  Ints dims(header.count("dimensions", 4, 4));
  // The file lists the fastest axis first.
  for (std::size_t axis = dims.size(); axis-- > 0;)
    dims[axis] = static_cast<std::int64_t>(header.count("elements along an axis", max_elements));
  const DType dtype = tensor_type(static_cast<std::uint32_t>(header.number(4)));
  return {header.number(8), {std::move(name), dtype, dims}};
}

void check_version(std::uint64_t version) {
  if (version == 2 || version == 3) return;
  if (version % 0x10000 == 0 && version > 0)
    fail(Fault::unsupported, "it is big-endian; expected a little-endian GGUF file");
  fail(Fault::unsupported, "it has GGUF version ", version, " (supported: 2 and 3)");
}

template <class Number>
std::optional<Number> number_at(const GgufFile& file, const std::string& key, Number lowest,
                                Number highest) {
  const auto found = file.metadata.find(key);
  if (found == file.metadata.end()) return std::nullopt;
  const std::string& word = found->second;
  Number number{};
  const auto [end, failure] = std::from_chars(word.data(), word.data() + word.size(), number);
  if (failure != std::errc{} || end != word.data() + word.size() ||
      !(number >= lowest && number <= highest)) {
    fail(Fault::bad_file, "the key ", quote(key), " is ", quote(word),
         "; expected one number from ", lowest, " to ", highest);
  }
  return number;
}

}  // namespace

bool looks_like_gguf(const Bytes& bytes) { return as_text(bytes.span()).starts_with("GGUF"); }

GgufFile::GgufFile(const Bytes& bytes) {
  HeaderReader header(as_text(bytes.span()));
  header.take(4);
  check_version(header.number(4));
  const std::uint64_t tensor_count = header.count("tensors", most_tensors);
  for (std::uint64_t i = 0, keys = header.count("keys", most_keys); i < keys; ++i) {
    const std::string key = within([&] { return header.name(); }, "key ", i);
    std::string value = within([&] { return header.value(); }, "key ", quote(key));
    if (!metadata.emplace(key, std::move(value)).second)
      fail(Fault::bad_file, "the key ", quote(key), " is there twice");
  }
  if (integer("split.count", 0, INT64_MAX).value_or(1) > 1)
    fail(Fault::unsupported, "it is one part of a split model; join them with llama-gguf-split");
  std::multimap<std::uint64_t, TensorPlace> places;
  for (std::uint64_t i = 0; i < tensor_count; ++i) {
    const std::string name = within([&] { return header.name(); }, "tensor ", i);
    places.insert(within([&] { return read_place(header, name); }, "tensor ", quote(name)));
  }

  const std::int64_t alignment = integer("general.alignment", 1, 1 << 20).value_or(32);
  if ((alignment & (alignment - 1)) != 0)
    fail(Fault::bad_file, "its alignment is ", alignment, "; expected a power of two");
  const std::uint64_t start = round_up(static_cast<std::int64_t>(header.place()), alignment);
  std::uint64_t end = 0;
  for (const auto& [offset, place] : places) {
    const auto read = [&, offset = offset, &place = place] {
      if (offset % alignment != 0 || offset < end || offset > bytes.size()) {
        fail(Fault::bad_file, "its offset is ", offset, "; expected a multiple of ", alignment,
             " within the file, and at least ", end, ", where the tensor before it ends");
      }
      const std::uint64_t size = storage_bytes(place.dtype, place.shape.count());
      end = offset + size;
      if (start + end > bytes.size())
        fail(Fault::bad_file, "it ends at byte ", start + end, " of ", bytes.size(),
             ": the file is cut off");
      const Bytes data = bytes.slice(start + offset, size);
      // What is never packed would keep the pages of its neighbours too.
      const bool is_small = !is_block(place.dtype) && size < smallest_mapping;
      return Tensor(place.dtype, place.shape, is_small ? Bytes::copy_of(data.data(), size) : data);
    };
    if (!tensors.emplace(place.name, within(read, "tensor ", quote(place.name))).second)
      fail(Fault::bad_file, "the tensor ", quote(place.name), " is there twice");
  }
}

std::optional<std::int64_t> GgufFile::integer(const std::string& key, std::int64_t lowest,
                                              std::int64_t highest) const {
  return number_at(*this, key, lowest, highest);
}

std::optional<float> GgufFile::real(const std::string& key, float lowest, float highest) const {
  return number_at(*this, key, lowest, highest);
}

std::string_view GgufFile::word(const std::string& key) const {
  const auto found = metadata.find(key);
  return found != metadata.end() ? found->second : std::string_view();
}

}  // namespace kvant::core::gguf
