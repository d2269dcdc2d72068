#include "Applications/command/input/npz.h"

#ifdef KVANT_WITH_NPZ
#include <minizip/unzip.h>
#endif

#include <algorithm>
#include <filesystem>

#include "base/limits.h"
#include "serialization/files.h"
#include "serialization/npy/npy.h"

namespace kvant::core::command {

bool looks_like_npz(const Bytes& file) { return as_text(file.span()).starts_with("PK\x03\x04"); }

#ifdef KVANT_WITH_NPZ
namespace {

void check_npz(bool holds) {
  if (!holds) fail(Fault::bad_file, "the zip archive is damaged or cut off");
}

// Without their ".npy".
std::vector<std::string> array_names(unzFile zip) {
  std::vector<std::string> names;
  for (int status = unzGoToFirstFile(zip); status != UNZ_END_OF_LIST_OF_FILE;
       status = unzGoToNextFile(zip)) {
    char name[max_name_bytes + 8] = {};
    check_npz(status == UNZ_OK && unzGetCurrentFileInfo64(zip, nullptr, name, sizeof name - 1,
                                                          nullptr, 0, nullptr, 0) == UNZ_OK);
    const std::string_view whole = name;
    if (whole.ends_with(".npy")) names.emplace_back(whole.substr(0, whole.size() - 4));
  }
  return names;
}

std::string array_name_for(const std::vector<std::string>& names, const Graph& graph,
                           std::size_t index) {
  const Port& port = graph.inputs[index];
  std::vector<std::string> wanted = port.aliases;
  wanted.insert(wanted.begin(), port.name);
  wanted.push_back(text("arr_", index));
  const auto found = std::find_first_of(wanted.begin(), wanted.end(), names.begin(), names.end());
  if (found != wanted.end()) return *found;
  if (names.size() == 1 && graph.inputs.size() == 1) return names[0];
  constexpr std::size_t most_shown = 8;
  std::string held;
  for (std::size_t i = 0; i < names.size() && i <= most_shown; ++i) {
    held += text(i > 0 ? ", " : "", i < most_shown ? quote(names[i]) : "...");
  }
  fail(Fault::invalid_argument, "it has no array for input ", quote(port.name), "; it holds ",
       held.empty() ? "none" : held);
}

Bytes read_member(unzFile zip, const std::string& name) {
  constexpr std::uint64_t best_deflate_ratio = 1032;
  unz_file_info64 facts{};
  check_npz(unzLocateFile(zip, name.c_str(), 1) == UNZ_OK &&
            unzGetCurrentFileInfo64(zip, &facts, nullptr, 0, nullptr, 0, nullptr, 0) == UNZ_OK &&
            facts.uncompressed_size / best_deflate_ratio <= facts.compressed_size &&
            unzOpenCurrentFile(zip) == UNZ_OK);
  if (facts.uncompressed_size > max_bytes) {
    fail(Fault::limit, "it has ", facts.uncompressed_size, " bytes; the limit is ", max_bytes);
  }
  const Bytes bytes = Bytes::allocate(static_cast<std::int64_t>(facts.uncompressed_size));
  for (std::size_t done = 0; done < bytes.size();) {
    const auto part = static_cast<unsigned>(std::min<std::size_t>(bytes.size() - done, 1U << 30));
    const int count = unzReadCurrentFile(zip, bytes.data() + done, part);
    check_npz(count > 0);
    done += count;
  }
  check_npz(unzCloseCurrentFile(zip) == UNZ_OK);  // which checks the CRC
  return bytes;
}

}  // namespace

Tensor load_npz_input(const std::string& path, const Graph& graph, std::size_t index) {
  require(std::filesystem::is_regular_file(path), "a .npz archive must be a file, not a pipe");
  const std::unique_ptr<void, int (*)(unzFile)> zip(unzOpen64(path.c_str()), unzClose);
  check_npz(zip != nullptr);
  const std::string name = array_name_for(array_names(zip.get()), graph, index);
  return within([&] { return parse_npy(read_member(zip.get(), name + ".npy")); }, "its array ",
                quote(name));
}

#else

Tensor load_npz_input(const std::string& /*path*/, const Graph& /*graph*/, std::size_t /*index*/) {
  fail(Fault::unsupported, "it is a zip archive, and this kvant was built with -Dnpz=disabled");
}

#endif

}  // namespace kvant::core::command
