#include "test/fuzz/mutators.h"

#include <algorithm>
#include <charconv>
#include <cstring>
#include <filesystem>
#include <map>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/error.h"
#include "serialization/kvant/checksum.h"
#include "serialization/kvant/kvant_file.h"
#include "serialization/tflite/schema_generated.h"
#include "tensor/elements.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" std::size_t LLVMFuzzerMutate(std::uint8_t* data, std::size_t size, std::size_t most);

namespace kvant::core::fuzz {
namespace {

template <class List>
auto any_of_list(const List& list, std::mt19937& dice) {
  return std::begin(list)[dice() % std::size(list)];
}

// A small number, a neighbour of `old`, or one beside a power of two.
std::int64_t telling_number(std::int64_t old, std::mt19937& dice) {
  const std::uint64_t nudge = std::uint64_t{dice() % 3} - 1;
  const auto kind = dice() % 8;
  if (kind < 3) return static_cast<std::int64_t>(dice() % 12) - 2;
  if (kind < 5) return static_cast<std::int64_t>(old + nudge * (1 + dice() % 2));
  const std::uint64_t edges[] = {dice() % 8, dice() % 32, 15, 16, 30, 31, 31, 32, 62, 63};
  const std::uint64_t size = (std::uint64_t{1} << any_of_list(edges, dice)) + nudge;
  return static_cast<std::int64_t>(dice() % 4 == 0 ? -size : size);
}

constexpr const char* telling_floats[] = {"0",     "-0",   "1",     "-1",  "0.5",  "1e-45",
                                          "1e-30", "3e38", "-3e38", "inf", "-inf", "nan"};

// Remembers what files have held at each kind of place, and gives one of those for another file.
std::string seen_at(const std::string& place, const std::string& old, std::mt19937& dice) {
  constexpr std::size_t most_kept = 256;
  static std::map<std::string, std::vector<std::string>> seen;
  if (seen.size() > most_kept * 16) seen.clear();
  std::vector<std::string>& list = seen[place];
  if (old.size() <= most_kept && std::find(list.begin(), list.end(), old) == list.end()) {
    (list.size() < most_kept ? list.emplace_back() : list[dice() % most_kept]) = old;
  }
  return list.empty() ? old : any_of_list(list, dice);
}

struct Token {
  std::size_t start;
  std::size_t size;
  std::string key;  // the last name in front of it
};

bool is_numeric(std::string_view token) {
  return token.substr(0, 1).find_first_of("-0123456789") == 0;
}

std::vector<Token> tokens_of(const std::string& file) {
  const auto is_part = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '_' || c == '-' || c == '.' || c == '+';
  };
  std::vector<Token> tokens;
  std::string key;
  for (auto at = file.begin(); (at = std::find_if(at, file.end(), is_part)) != file.end();) {
    const std::string token(at, std::find_if_not(at, file.end(), is_part));
    tokens.push_back({static_cast<std::size_t>(at - file.begin()), token.size(), key});
    if (!is_numeric(token)) key = token;
    at += std::ssize(token);
  }
  return tokens;
}

// Changing a key, a name or a tensor's number is nearly always refused at once.
bool is_dull(const std::string& file, const Token& token) {
  const std::size_t next = file.find_first_not_of("\"'\\ ", token.start + token.size);
  if (next < file.size() &&
      (file[next] == '=' || (file[next] == ':' && !is_numeric(&file[token.start]))))
    return true;
  return token.key == "name" || token.key == "value" || token.key == "constant" ||
         token.key == "inputs" || token.key == "outputs";
}

// Swaps a layer's attributes for those that it had in another file, or adds those to its own.
void mutate_attributes(std::string& graph, std::mt19937& dice) {
  const std::string mark = R"("layer":")";
  const std::size_t layer = graph.rfind(mark, dice() % graph.size());
  if (layer == std::string::npos) return;
  const std::size_t name_end = graph.find('"', layer + mark.size());
  const std::size_t end = graph.find('}', layer);
  if (end == std::string::npos || name_end > end) return;
  const std::size_t start = graph.find('{', layer);
  const std::string own = start < end ? graph.substr(start + 1, end - start - 1) : "";
  const std::string other = seen_at(graph.substr(layer, name_end - layer), own, dice);
  if (other.empty()) return;
  if (start > end) {
    graph.insert(end, R"(,"attributes":{)" + other + "}");
  } else {
    graph.replace(start + 1, own.size(), dice() % 2 == 0 ? other : own + "," + other);
  }
}

void mutate_tensor(QuantizedTensor& tensor, std::mt19937& dice) {
  const Tensor old = tensor.codes();
  DType dtype = old.dtype();
  Ints dims = old.shape().dims();
  const auto kind = dice() % 8;
  if (kind == 0) dtype = static_cast<DType>(dice() % (static_cast<int>(DType::uint64) + 1));
  if (kind == 1) dims.insert(dims.begin() + static_cast<int>(dice() % (dims.size() + 1)), 1);
  if (kind == 2 && !dims.empty()) dims.pop_back();
  if (kind > 5 && !dims.empty()) dims[dice() % dims.size()] = static_cast<int>(dice() % 10);
  if (Shape(dims).count() > 4096) return;
  const Tensor codes(dtype, dims);
  std::memcpy(codes.data(), old.data(), std::min(codes.bytes().size(), old.bytes().size()));
  if (codes.count() > 0) {
    const auto at = static_cast<std::int64_t>(dice() % codes.count());
    if (is_float(dtype)) {
      store_float(dtype, codes.data(), at, std::strtof(any_of_list(telling_floats, dice), nullptr));
    } else {
      store_integer(dtype, codes.data(), at, telling_number(0, dice));
    }
  }
  QuantParams params = tensor.params();
  if (params && dice() % 4 == 0) {
    params = QuantParams::per_tensor(std::strtof(any_of_list(telling_floats, dice), nullptr), 0);
  }
  tensor = {codes, params};
}

void mutate_content(std::string& file, std::mt19937& dice) {
  TensorFile content = parse_tensor_file(Bytes::copy_of(file.data(), file.size()));
  if (!content.tensors.empty() && dice() % 4 == 0) {
    const auto index = static_cast<int>(dice() % content.tensors.size());
    mutate_tensor(std::next(content.tensors.begin(), index)->second, dice);
  } else if (!content.entries.empty() && dice() % 16 == 0) {
    mutate_text(content.entries, dice);
  } else if (!content.graphs.empty()) {
    (dice() % 6 == 0 ? mutate_attributes : mutate_text)(content.graphs, dice);
  }
  save_tensor_file(scratch_path("mutant"), content);
  file = as_text(read_file(scratch_path("mutant")).span());
}

void seal(std::string& header, std::string_view data) {
  const auto put_checksum = [&](std::string_view key, bool of_data) {
    const std::size_t at = header.find(key);
    const std::size_t end = at + key.size() + checksum_digits;
    if (at == std::string::npos || end > header.size()) return;
    header.replace(at + key.size(), checksum_digits,
                   checksum({of_data ? bytes_in(data) : bytes_in(header).subspan(end)}));
  };
  put_checksum(R"("kvant.data_xxh3":")", true);
  put_checksum(R"("kvant.header_xxh3":")", false);
}

struct Field {
  std::uint32_t tag;
  protozero::pbf_wire_type type;
  std::string content;
  std::int64_t number = 0;
};

// None if it is not a message.
std::vector<Field> fields_of(const std::string& message) {
  using Type = protozero::pbf_wire_type;
  std::vector<Field> fields;
  try {
    for (protozero::pbf_reader reader(message); reader.next();) {
      Field& field = fields.emplace_back(Field{reader.tag(), reader.wire_type()});
      if (field.type == Type::length_delimited) field.content = reader.get_bytes();
      if (field.type == Type::varint) field.number = reader.get_int64();
      if (field.type == Type::fixed32) field.number = reader.get_fixed32();
      if (field.type == Type::fixed64) return {};
    }
  } catch (const protozero::exception&) {
    return {};
  }
  return fields;
}

std::string message_of(const std::vector<Field>& fields) {
  using Type = protozero::pbf_wire_type;
  std::string message;
  protozero::pbf_writer writer(message);
  for (const Field& field : fields) {
    if (field.type == Type::length_delimited) writer.add_bytes(field.tag, field.content);
    if (field.type == Type::varint) writer.add_int64(field.tag, field.number);
    if (field.type == Type::fixed32) writer.add_fixed32(field.tag, field.number);
  }
  return message;
}

// By the numbers of ONNX's fields: names, outputs, notes, and all beside the graph.
bool is_dull(const std::string& place) {
  constexpr std::string_view places[] = {"7.1.1.", "7.1.2.", "7.1.3.",  "7.1.5.1.", "7.1.5.20.",
                                         "7.2.",   "7.5.8.", "7.11.1.", "7.12.",    "7.13."};
  return !place.starts_with("7.") || std::count(std::begin(places), std::end(places), place) > 0;
}

// NOLINTNEXTLINE(misc-no-recursion): `place` bounds it.
void mutate_message(std::string& message, const std::string& place, std::mt19937& dice) {
  std::vector<Field> fields = place.size() < 40 ? fields_of(message) : std::vector<Field>();
  if (fields.empty()) {
    const std::string other = seen_at(place, message, dice);
    if (dice() % 2 == 0 && message.size() % 8 == 0 && !message.empty()) {
      const std::int64_t number = telling_number(message[0], dice);
      std::memcpy(message.data() + dice() % (message.size() / 8) * 8, &number, 8);
    } else if (other != message) {
      message = other;
    } else {
      mutate_bytes(message, dice);
    }
    return;
  }
  auto field = fields.begin();
  do {
    field = fields.begin() + static_cast<int>(dice() % fields.size());
  } while (is_dull(text(place, field->tag, ".")) && dice() % 32 != 0);
  const auto kind = place.empty() ? 3 : dice() % 32;
  const std::string inner = text(place, field->tag, ".");
  if (kind == 0) {
    fields.erase(field);
  } else if (kind < 3) {
    Field added = *field;
    added.content = seen_at(inner, added.content, dice);
    fields.insert(field, added);
  } else if (field->type == protozero::pbf_wire_type::length_delimited) {
    mutate_message(field->content, inner, dice);
  } else if (field->type == protozero::pbf_wire_type::fixed32) {
    field->number =
        bit_cast<std::uint32_t>(std::strtof(any_of_list(telling_floats, dice), nullptr));
  } else {
    field->number = telling_number(field->number, dice);
  }
  message = message_of(fields);
}

void mutate_word(std::string& file, std::mt19937& dice) {
  char* word = nullptr;
  std::int32_t old = 0;
  // Sizes, indexes and options are small numbers; weights seldom are.
  for (int turn = 0; turn < 4 && (word == nullptr || old < -1 || old > 255); ++turn) {
    word = file.data() + dice() % (file.size() / 4) * 4;
    std::memcpy(&old, word, 4);
  }
  const auto number = static_cast<std::int32_t>(telling_number(old, dice));
  if (dice() % 6 == 0) {
    word[dice() % 4] = static_cast<char>(dice() % 2 == 0 ? number : dice());
  } else {
    std::memcpy(word, &number, 4);
  }
}

bool has_sound_tables(const std::string& file) {
  flatbuffers::Verifier verifier(reinterpret_cast<const std::uint8_t*>(file.data()), file.size());
  return tflite::VerifyRootBuffer(verifier);
}

}  // namespace

void mutate_bytes(std::string& file, std::mt19937& /*dice*/) {
  const std::size_t size = file.size();
  file.resize(size + 32);
  file.resize(LLVMFuzzerMutate(reinterpret_cast<std::uint8_t*>(file.data()), size, file.size()));
}

void mutate_text(std::string& file, std::mt19937& dice) {
  const std::vector<Token> tokens = tokens_of(file);
  if (tokens.empty()) return mutate_bytes(file, dice);
  Token token = any_of_list(tokens, dice);
  while (is_dull(file, token) && dice() % 32 != 0) token = any_of_list(tokens, dice);
  const std::string old = file.substr(token.start, token.size);
  std::int64_t number = 0;
  const bool is_whole = std::from_chars(old.data(), &old.back() + 1, number).ptr > &old.back();
  std::string fresh = seen_at(token.key, old, dice);
  const auto kind = dice() % 16;
  if (is_numeric(old) && kind > 1) {
    const bool quoted = token.start > 0 && file[token.start - 1] == '"';
    fresh = is_whole && !quoted ? text(telling_number(number, dice))
                                : any_of_list(telling_floats, dice);
  }
  if (kind == 2 && is_numeric(old)) fresh = old + "," + fresh;
  if (kind == 3 && token.start > 0 && file[token.start - 1] == ',') {
    file.erase(token.start - 1, token.size + 1);
  } else if (kind == 4 || kind == 5) {
    // Everywhere, which keeps sizes and types in agreement.
    for (std::size_t i = tokens.size(); i-- > 0;) {
      const Token& other = tokens[i];
      if (file.compare(other.start, other.size, old) == 0 && other.key == token.key)
        file.replace(other.start, other.size, fresh);
    }
  } else if (const std::size_t line = file.rfind('\n', token.start);
             kind == 6 && line != std::string::npos) {
    file.insert(line, seen_at("line", file.substr(line, file.find('\n', line + 1) - line), dice));
  } else {
    file.replace(token.start, token.size, fresh);
  }
}

void mutate_tflite(std::string& file, std::mt19937& dice) {
  if (file.size() < 8) return mutate_bytes(file, dice);
  // Most words are offsets, and the verifier would refuse the change.
  std::string changed;
  do {
    changed = file;
    mutate_word(changed, dice);
  } while (dice() % 32 != 0 && !has_sound_tables(changed));
  file = changed;
}

void mutate_onnx(std::string& file, std::mt19937& dice) { mutate_message(file, "", dice); }

void mutate_tensor_file(std::string& file, std::mt19937& dice) {
  try {
    if (dice() % 16 != 0) return mutate_content(file, dice);
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): then it is changed as text
  }
  std::uint64_t length = 0;
  if (file.size() >= sizeof length) std::memcpy(&length, file.data(), sizeof length);
  if (length == 0 || length > file.size() - sizeof length) return mutate_bytes(file, dice);
  std::string header = file.substr(sizeof length, length);
  const std::string data = file.substr(sizeof length + length);
  (dice() % 2 == 0 ? mutate_text : mutate_bytes)(header, dice);
  seal(header, data);
  length = header.size();
  file = std::string(reinterpret_cast<const char*>(&length), sizeof length) + header + data;
}

std::string scratch_path(const std::string& name) {
  // In memory where possible, since saving waits for the disk.
  static const struct Folder {
    std::string path =
        (std::filesystem::is_directory("/dev/shm") ? std::filesystem::path("/dev/shm")
                                                   : std::filesystem::temp_directory_path()) /
        "kvant-fuzz-XXXXXX";
    Folder() { require(mkdtemp(path.data()) != nullptr, "cannot make ", path); }
    ~Folder() {
      std::error_code ignored;
      std::filesystem::remove_all(path, ignored);
    }
  } folder;
  return folder.path + "/" + name;
}

}  // namespace kvant::core::fuzz
