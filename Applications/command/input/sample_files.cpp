#include "Applications/command/input/sample_files.h"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>

#include "Applications/command/input/arrays.h"
#include "Applications/command/input/batch_probe.h"
#include "Applications/command/input/npz.h"
#include "Applications/command/input/sample_folder.h"
#include "Applications/command/input/text_samples.h"
#include "Applications/command/report.h"
#include "quantization/language_model.h"
#include "serialization/files.h"
#include "serialization/ini/words.h"
#include "serialization/npy/npy.h"
#include "serialization/read_watch.h"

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
  if (struct stat facts = {}; fstat(fileno(file.get()), &facts) == 0) ReadWatch::tell(facts);
  const Bytes bytes = Bytes::allocate(size);
  return bytes.slice(0, std::fread(bytes.data(), 1, bytes.size(), file.get()));
}

bool is_named_batch(const Port& port) {
  return !port.dim_names.empty() &&
         ini::lowercase(port.dim_names[0]).find("batch") != std::string::npos;
}

// The samples of one input.
class SampleFiles {
 public:
  // Unless `splits_open_batch`, a dynamic first axis stays whole.
  SampleFiles(std::vector<std::string> paths, const Graph& graph, std::size_t input,
              const InputReader& reader, bool splits_open_batch)
      : graph_(graph),
        input_(input),
        reader_(reader),
        paths_(std::move(paths)),
        splits_open_batch_(splits_open_batch) {
    for (std::size_t file = 0; file < paths_.size(); ++file) {
      open(file);
      if (!first_split_ && is_split_) first_split_ = count();
      ends_.push_back(count() + (stacking_ ? stacking_->count : 1));
    }
  }

  // The first of two samples that were cut from one file along such an axis.
  std::optional<std::int64_t> first_split() const { return first_split_; }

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
    if (!stacking_) return reader_.read(paths_[file], graph_, input_);
    const auto convert = [&, place = row] {
      return in_input_type(stored_sample(place), graph_[graph_.inputs[input_].value]);
    };
    return within(convert, origin(index));
  }

 private:
  Tensor stored_sample(std::int64_t row) {
    if (!whole_ && (header_.fortran_order || header_.big_endian)) {
      whole_ = load_npy(paths_[open_file_]);
    }
    if (whole_) return stacking_->sample_of(*whole_, row);
    const auto size = static_cast<std::int64_t>(bytes_of(header_.dtype, stacking_->sample.count()));
    const std::int64_t offset = static_cast<std::int64_t>(header_.data_offset) + row * size;
    return {header_.dtype, stacking_->sample, read_part(paths_[open_file_], offset, size)};
  }

  // The file, and the place in it.
  std::pair<std::size_t, std::int64_t> locate(std::int64_t index) const {
    if (count() == 1) return {0, 0};
    const std::size_t file = std::upper_bound(ends_.begin(), ends_.end(), index) - ends_.begin();
    return {file, index - (file == 0 ? 0 : ends_[file - 1])};
  }

  void open(std::size_t file) {
    open_file_ = file;
    whole_.reset();
    stacking_.reset();
    is_split_ = false;
    const std::string& path = paths_[file];
    const Bytes start = within([&] { return read_start(path); }, printable(path));
    if (SoundArguments::recognises(start) && !looks_like_npy(start)) {
      whole_ = reader_.read(path, graph_, input_);
    }
    within([&] { find_stacking(path, start); }, printable(path));
  }

  static Bytes read_start(const std::string& path) {
    constexpr std::int64_t longest_header = 65'536 + 12;
    std::error_code fault;
    require(!fs::is_other(path, fault), "samples are read more than once, so it must be a file");
    return read_part(path, 0, longest_header);
  }

  void find_stacking(const std::string& path, const Bytes& start) {
    if (looks_like_npz(start)) whole_ = load_npz_input(path, graph_, input_);
    if (whole_) return stack(whole_->shape());
    if (!looks_like_npy(start)) return;
    header_ = parse_npy_header(as_text(start.span()));
    const std::int64_t needed = header_.shape.count() * (bits_of(header_.dtype) / 8);
    const auto found = static_cast<std::int64_t>(fs::file_size(path) - header_.data_offset);
    require(found == needed, "it has ", found, " bytes of data; ", header_.dtype, header_.shape,
            " needs ", needed);
    stack(header_.shape);
  }

  void stack(const Shape& array) {
    const Port& port = graph_.inputs[input_];
    Stacking stacking(array, port);
    if (stacking.count > 1 && array.dims().size() == port.dims.size() &&
        port.dims[0] == dynamic_size) {
      is_split_ = splits_open_batch_;
      if (!is_split_) {
        stacking.count = 1;
        stacking.sample = array;
      }
    }
    stacking_ = stacking;
  }

  const Graph& graph_;
  std::size_t input_;
  const InputReader& reader_;
  std::vector<std::string> paths_;
  bool splits_open_batch_;
  Ints ends_;  // by file: the samples up to its end
  std::optional<std::int64_t> first_split_;

  // Of the open file.
  std::size_t open_file_ = 0;
  std::optional<Stacking> stacking_;  // none for a picture
  bool is_split_ = false;
  NpyHeader header_;
  std::optional<Tensor> whole_;  // if its samples cannot be read one by one
};

Tensor joined_rows(const Tensor& first, const Tensor& second) {
  Tensor both(first.dtype(), first.shape().with(0, 2));
  const std::int64_t count = first.count();
  StridedCopy{{count}, {1}, {1}, 0, 0}.run(first.dtype(), first.data(), both.data());
  StridedCopy{{count}, {1}, {1}, 0, count}.run(first.dtype(), second.data(), both.data());
  return both;
}

// Whether the arrays that were split along a dynamic first axis must stay whole. Beside them, the
// other inputs keep one sample.
bool splits_sequences(std::vector<SampleFiles>& inputs,
                      const std::function<Runner()>& make_runner) {
  const auto split = std::find_if(inputs.begin(), inputs.end(),
                                  [](const SampleFiles& files) { return files.first_split(); });
  if (split == inputs.end()) return false;
  const std::int64_t index = split->first_split().value_or(0);
  Runner runner = make_runner();
  if (!runner.graph().states.empty()) return false;  // which carry a sequence from row to row
  std::vector<Tensor> first;
  std::vector<Tensor> second;
  std::vector<Tensor> both;
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    if (inputs[i].count() > 1 && inputs[i].count() != split->count()) return false;
    const Port& port = runner.graph().inputs[i];
    const Tensor row = inputs[i].read(index);
    const Tensor next = inputs[i].read(index + 1);
    // A wrong type is for the caller to convert or refuse.
    if (row.dtype() != runner.graph()[port.value].dtype || next.dtype() != row.dtype())
      return false;
    const bool joins = inputs[i].count() > 1 && row.shape().rank() > 0 &&
                       port.dims[0] == dynamic_size && row.shape()[0] == 1 &&
                       row.shape() == next.shape();
    first.push_back(row);
    second.push_back(joins ? next : row);
    both.push_back(joins ? joined_rows(row, next) : row);
  }
  if (!accepts_rows(runner, first)) return true;
  return !is_named_batch(runner.graph().inputs[split - inputs.begin()]) &&
         reads_rows_as_sequence(runner, first, second, both);
}

// By input.
std::vector<std::vector<std::string>> files_of_inputs(const std::vector<std::string>& paths,
                                                      std::size_t input_count) {
  std::vector<std::vector<std::string>> files(paths.size());
  std::transform(paths.begin(), paths.end(), files.begin(), sample_paths);
  const auto is_npz = [](const std::string& path) {
    return ini::lowercase(path).ends_with(".npz");
  };
  if (files.size() == 1 && std::all_of(files[0].begin(), files[0].end(), is_npz)) {
    files.resize(input_count, std::vector(files[0]));
  }
  require(!files.empty() && files.size() == input_count, paths.size(),
          " file(s) or folder(s) of samples given; expected one for each of the model's ",
          input_count, " input(s)");
  return files;
}

}  // namespace

Samples samples_from_files(const std::vector<std::string>& paths,
                           const std::shared_ptr<const Model>& model, std::size_t entry,
                           const Settings& settings, const InputReader& reader) {
  const Graph& graph = model->graph(entry);
#ifdef KVANT_WITH_GENERATION
  if (std::error_code ignored; is_language_model(graph) && paths.size() == 1) {
    const std::string name = ini::lowercase(paths[0]);
    if (!name.ends_with(".npy") && !name.ends_with(".npz") &&
        !std::filesystem::is_directory(paths[0], ignored))
      return samples_from_text(paths[0], graph);
  }
#endif
  const auto files = files_of_inputs(paths, graph.inputs.size());
  const auto inputs = std::make_shared<std::vector<SampleFiles>>();
  const auto open_all = [&](bool splits_open_batch) {
    inputs->clear();
    for (std::size_t i = 0; i < files.size(); ++i) {
      inputs->emplace_back(files[i], graph, i, reader, splits_open_batch);
    }
  };
  open_all(true);
  if (splits_sequences(*inputs, [&] { return Runner(model, settings, entry); })) {
    warn("the rows of the dynamic first axis cannot be run apart, so each array is one sample");
    open_all(false);
  }
  std::int64_t count = 1;
  for (std::size_t i = 0; i < files.size(); ++i) {
    const std::int64_t own = (*inputs)[i].count();
    require(own == 1 || count == 1 || own == count, printable(paths[min(i, paths.size() - 1)]),
            ": it has ", own, " samples for input ", quote(graph.inputs[i].name),
            ", but an earlier input has ", count);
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
