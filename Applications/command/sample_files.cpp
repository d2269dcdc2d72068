#include "Applications/command/sample_files.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "serialization/files.h"
#include "serialization/ini/words.h"
#include "serialization/npy/npy.h"

namespace kvant::core::command {
namespace {

namespace fs = std::filesystem;

// Up to `size` bytes from `offset` on.
Bytes read_part(const std::string& path, std::int64_t offset, std::int64_t size) {
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  if (!file || fseeko(file.get(), offset, SEEK_SET) != 0) {
    fail(Fault::io, "cannot read it: ", std::strerror(errno));
  }
  const Bytes bytes = Bytes::allocate(size);
  return bytes.slice(0, std::fread(bytes.data(), 1, bytes.size(), file.get()));
}

std::vector<std::string> sample_paths(const std::string& path) {
  std::error_code fault;
  if (!fs::is_directory(path, fault)) return {path};
  const ini::Words requantizations = {".npy", ".jpg", ".jpeg", ".png", ".bmp"};
  std::vector<std::string> paths;
  for (fs::recursive_directory_iterator entry(path); entry != fs::end(entry); ++entry) {
    const std::string ending = ini::lowercase(entry->path().extension().string());
    if (entry->path().filename().string().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file() &&
               std::count(requantizations.begin(), requantizations.end(), ending) > 0) {
      paths.push_back(entry->path().string());
    }
  }
  require(!paths.empty(), printable(path),
          ": the folder has no samples; expected .npy, .jpg, .png or .bmp files");
  std::sort(paths.begin(), paths.end());
  return paths;
}

// The samples of one input.
class SampleFiles {
 public:
  SampleFiles(const std::string& path, const Graph& graph, std::size_t input,
              const InputReader& reader)
      : graph_(graph), input_(input), reader_(reader), paths_(sample_paths(path)) {
    for (std::size_t file = 0; file < paths_.size(); ++file) {
      open(file);
      ends_.push_back(count() + (array_ ? array_->stacking.count : 1));
    }
  }

  std::int64_t count() const { return ends_.empty() ? 0 : ends_.back(); }

  // An input's only sample stands beside all of the others', and so starts nothing.
  bool starts_file(std::int64_t index) const { return count() > 1 && locate(index).second == 0; }

  std::string origin(std::int64_t index) const {
    const auto [file, row] = locate(index);
    const bool is_alone = row == 0 && ends_[file] == index + 1;
    return text(printable(paths_[file]), is_alone ? "" : text(", sample ", row));
  }

  Tensor read(std::int64_t index) {
    const auto [file, row] = locate(index);
    if (file != open_file_) open(file);
    if (!array_) return reader_.read(paths_[file], graph_, input_);
    const auto& [header, stacking] = *array_;
    if (header.fortran_order || header.big_endian) {
      if (!whole_) whole_ = load_npy(paths_[file]);
      return stacking.sample_of(*whole_, row);
    }
    const auto size = static_cast<std::int64_t>(bytes_of(header.dtype, stacking.sample.count()));
    const std::int64_t offset = static_cast<std::int64_t>(header.data_offset) + row * size;
    return {header.dtype, stacking.sample, read_part(paths_[file], offset, size)};
  }

 private:
  struct Array {
    NpyHeader header;
    Stacking stacking;
  };

  // The file, and the place in it.
  std::pair<std::size_t, std::int64_t> locate(std::int64_t index) const {
    if (count() == 1) return {0, 0};
    const std::size_t file = std::upper_bound(ends_.begin(), ends_.end(), index) - ends_.begin();
    return {file, index - (file == 0 ? 0 : ends_[file - 1])};
  }

  void open(std::size_t file) {
    open_file_ = file;
    whole_.reset();
    array_ = within([&] { return read_header(paths_[file]); }, printable(paths_[file]));
  }

  std::optional<Array> read_header(const std::string& path) const {
    constexpr std::int64_t longest_header = 65'536 + 12;
    std::error_code fault;
    require(!fs::is_other(path, fault), "samples are read more than once, so it must be a file");
    const Bytes start = read_part(path, 0, longest_header);
    if (!looks_like_npy(start)) return std::nullopt;
    const NpyHeader header = parse_npy_header(as_text(start.span()));
    const std::int64_t needed = header.shape.count() * (bits_of(header.dtype) / 8);
    const auto found = static_cast<std::int64_t>(fs::file_size(path) - header.data_offset);
    require(found == needed, "it has ", found, " bytes of data; ", header.dtype, header.shape,
            " needs ", needed);
    return Array{header, Stacking(header.shape, graph_.inputs[input_])};
  }

  const Graph& graph_;
  std::size_t input_;
  const InputReader& reader_;
  std::vector<std::string> paths_;
  Ints ends_;  // by file: the samples up to its end
  std::size_t open_file_ = 0;
  std::optional<Array> array_;   // none for a picture
  std::optional<Tensor> whole_;  // of an array whose samples cannot be read one by one
};

}  // namespace

Samples samples_from_files(const std::vector<std::string>& paths, const Graph& graph,
                           const InputReader& reader) {
  require(!paths.empty() && paths.size() == graph.inputs.size(), paths.size(),
          " file(s) or folder(s) of samples given; expected one for each of the model's ",
          graph.inputs.size(), " input(s)");
  const auto inputs = std::make_shared<std::vector<SampleFiles>>();
  std::int64_t count = 1;
  for (std::size_t i = 0; i < paths.size(); ++i) {
    const std::int64_t own = inputs->emplace_back(paths[i], graph, i, reader).count();
    require(own == 1 || count == 1 || own == count, printable(paths[i]), ": it has ", own,
            " samples, but an earlier input has ", count);
    count = max(count, own);
  }
  const auto read = [inputs](std::int64_t index) {
    std::vector<Tensor> tensors;
    tensors.reserve(inputs->size());
    for (SampleFiles& files : *inputs) tensors.push_back(files.read(index));
    return tensors;
  };
  const auto origin = [inputs](std::int64_t index) {
    std::string names;
    for (const SampleFiles& files : *inputs) {
      names += text(names.empty() ? "" : " with ", files.origin(index));
    }
    return names;
  };
  const auto starts_sequence = [inputs](std::int64_t index) {
    return std::any_of(inputs->begin(), inputs->end(),
                       [&](const SampleFiles& files) { return files.starts_file(index); });
  };
  return {count, read, origin, starts_sequence};
}

}  // namespace kvant::core::command
