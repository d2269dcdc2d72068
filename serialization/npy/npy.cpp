#include "serialization/npy/npy.h"

#include <algorithm>
#include <charconv>

#include "base/error.h"
#include "base/limits.h"
#include "serialization/files.h"

namespace kvant::core {
namespace {

constexpr std::string_view npy_mark = "\x93NUMPY";

constexpr std::pair<std::string_view, DType> npy_types[] = {
    {"f4", DType::float32}, {"f2", DType::float16}, {"i1", DType::int8},   {"u1", DType::uint8},
    {"i2", DType::int16},   {"u2", DType::uint16},  {"i4", DType::int32},  {"i8", DType::int64},
    {"b1", DType::boolean}, {"f8", DType::float64}, {"u4", DType::uint32}, {"u8", DType::uint64},
};

// Reads the Python literal that describes the array.
class NpyDescription {
 public:
  explicit NpyDescription(std::string_view literal) : rest_(literal) {}

  NpyHeader read() {
    NpyHeader header;
    unsigned seen = 0;
    expect("{");
    while (!skip("}")) {
      const std::string_view key = string();
      expect(":");
      if (key == "descr") {
        read_type(header);
        seen |= 1U;
      } else if (key == "shape") {
        header.shape = dims();
        seen |= 2U;
      } else if (key == "fortran_order") {
        header.fortran_order = skip("True");
        if (!header.fortran_order) expect("False");
        seen |= 4U;
      } else {
        fail(Fault::bad_file, "its header has the unknown key ", quote(key));
      }
      skip(",");
    }
    if (seen != 7) fail(Fault::bad_file, "its header lacks descr, fortran_order or shape");
    return header;
  }

 private:
  bool skip(std::string_view word) {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    const bool found = rest_.starts_with(word);
    if (found) rest_.remove_prefix(word.size());
    return found;
  }

  [[noreturn]] void refuse(std::string_view expected) const {
    fail(Fault::bad_file, "its header has ", quote(rest_.substr(0, 16)), "; expected ", expected);
  }

  void expect(std::string_view word) {
    if (!skip(word)) refuse(word);
  }

  std::string_view string() {
    const char mark = skip("'") ? '\'' : (skip("\"") ? '"' : '\0');
    const std::size_t end = rest_.find(mark);
    if (mark == '\0' || end == std::string_view::npos) refuse("a name in quotes");
    const std::string_view content = rest_.substr(0, end);
    rest_.remove_prefix(end + 1);
    return content;
  }

  Ints dims() {
    Ints sizes;
    expect("(");
    while (!skip(")") && sizes.size() <= max_rank) {
      const auto [end, fault] =
          std::from_chars(rest_.data(), rest_.data() + rest_.size(), sizes.emplace_back());
      if (fault != std::errc()) refuse("a size");
      rest_.remove_prefix(end - rest_.data());
      skip("L");
      skip(",");
    }
    return sizes;
  }

  void read_type(NpyHeader& header) {
    std::string_view code = string();
    header.big_endian = code.starts_with('>');
    if (code.find_first_of("<>|=") == 0) code.remove_prefix(1);
    for (const auto& [known, dtype] : npy_types) {
      header.dtype = dtype;
      if (known == code) return;
    }
    fail(Fault::unsupported, "its elements are ", quote(code),
         "; expected floats or integers of up to 64 bits, or bool (convert it with astype)");
  }

  std::string_view rest_;
};

Bytes with_swapped_bytes(const Bytes& bytes, std::size_t width) {
  Bytes copy = Bytes::copy_of(bytes.data(), bytes.size());
  for (std::size_t at = 0; at < copy.size(); at += width) {
    std::reverse(copy.data() + at, copy.data() + at + width);
  }
  return copy;
}

DType npy_type_for(DType dtype) {
  if (dtype == DType::bfloat16) return DType::float32;
  if (!is_4_bit(dtype)) return dtype;
  return dtype == DType::int4 ? DType::int8 : DType::uint8;
}

}  // namespace

bool looks_like_npy(const Bytes& bytes) { return as_text(bytes.span()).starts_with(npy_mark); }

NpyHeader parse_npy_header(std::string_view start) {
  if (!start.starts_with(npy_mark)) {
    fail(Fault::bad_file, start.empty() ? "it is empty" : "it has another format",
         "; expected a NumPy .npy file");
  }
  if (start.size() < 12) fail(Fault::bad_file, "it is cut off inside its header");
  const auto byte = [&](std::size_t at) -> std::uint32_t {
    return static_cast<unsigned char>(start[at]);
  };
  if (byte(6) < 1 || byte(6) > 3) {
    fail(Fault::unsupported, "it has .npy version ", byte(6), "; expected 1 to 3");
  }
  const std::size_t preamble = byte(6) == 1 ? 10 : 12;
  std::size_t length = 0;
  for (std::size_t at = preamble; at-- > 8;) length = length << 8 | byte(at);
  if (length > start.size() - preamble) fail(Fault::bad_file, "it is cut off inside its header");
  NpyHeader header = NpyDescription(start.substr(preamble, length)).read();
  header.data_offset = preamble + length;
  return header;
}

Tensor parse_npy(const Bytes& bytes) {
  const NpyHeader header = parse_npy_header(as_text(bytes.span()));
  Bytes data = bytes.slice(header.data_offset, bytes.size() - header.data_offset);
  const std::int64_t needed = header.shape.count() * (bits_of(header.dtype) / 8);
  if (needed != static_cast<std::int64_t>(data.size())) {
    fail(Fault::bad_file, "it has ", data.size(), " bytes of data; ", header.dtype, header.shape,
         " needs ", needed);
  }
  if (header.big_endian) data = with_swapped_bytes(data, bytes_of(header.dtype));
  if (!header.fortran_order) return {header.dtype, header.shape, data};
  Ints backwards;
  for (int axis = header.shape.rank(); axis-- > 0;) backwards.push_back(axis);
  return Tensor(header.dtype, permuted(header.shape.dims(), backwards), data).transposed(backwards);
}

Tensor load_npy(const std::string& path) {
  const Bytes bytes = read_file(path);
  return within([&] { return parse_npy(bytes); }, printable(path));
}

std::string npy_header_for(DType dtype, const Ints& dims) {
  const DType stored = npy_type_for(dtype);
  std::string sizes;
  for (const std::int64_t size : dims) sizes += text(size, ", ");
  const auto* type = std::find_if(std::begin(npy_types), std::end(npy_types),
                                  [&](const auto& entry) { return entry.second == stored; });
  std::string literal = text("{'descr': '", bits_of(stored) == 8 ? "|" : "<", type->first,
                             "', 'fortran_order': False, 'shape': (", sizes, "), }");
  constexpr std::int64_t preamble = 10;
  literal.resize(round_up(preamble + std::ssize(literal) + 1, 64) - preamble, ' ');
  literal.back() = '\n';
  const std::string version_and_size = {1, 0, static_cast<char>(literal.size() & 255),
                                        static_cast<char>(literal.size() >> 8)};
  return text(npy_mark, version_and_size, literal);
}

Tensor as_npy_stores(const Tensor& tensor) {
  if (tensor.dtype() == DType::bfloat16)
    return Tensor::of_floats(tensor.shape(), tensor.to_floats());
  if (!is_4_bit(tensor.dtype())) return tensor;
  return Tensor::of_ints(npy_type_for(tensor.dtype()), tensor.shape(), tensor.to_ints());
}

}  // namespace kvant::core
