#include "serialization/ini/value_reader.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <memory>

#if __has_include(<iniparser/iniparser.h>)
#include <iniparser/iniparser.h>
#else
#include <iniparser.h>
#endif

#include "tensor/error.h"

namespace kvant::core::ini {
namespace {

// iniparser 4.1 reads only from a path. This one names memory.
class MemoryFile {
 public:
  MemoryFile() : descriptor_(memfd_create("kvant-ini", MFD_CLOEXEC)) {}
  ~MemoryFile() {
    if (descriptor_ >= 0) close(descriptor_);
  }
  MemoryFile(const MemoryFile&) = delete;
  MemoryFile& operator=(const MemoryFile&) = delete;

  // Checks the path too, since iniparser would print its failure to open it.
  std::string path_with(const std::string& content) const {
    std::string path = text("/proc/self/fd/", descriptor_);
    if (descriptor_ < 0 ||
        write(descriptor_, content.data(), content.size()) != std::ssize(content) ||
        access(path.c_str(), R_OK) != 0) {
      fail(Fault::io, "reading INI text needs a free file descriptor and a mounted /proc");
    }
    return path;
  }

 private:
  int descriptor_;
};

// Keys are numbers, so iniparser has no names to merge or to lower.
void read_batch(std::span<Entry* const> entries) {
  std::string content = "[s]\n";
  for (std::size_t i = 0; i < entries.size(); ++i)
    content += text(i, " = ", entries[i]->value, "\n");
  const MemoryFile file;
  const std::unique_ptr<dictionary, void (*)(dictionary*)> values(
      iniparser_load(file.path_with(content).c_str()), iniparser_freedict);
  if (!values) fail(Fault::io, "iniparser could not read the text");
  for (std::size_t i = 0; i < entries.size(); ++i) {
    const char* value = iniparser_getstring(values.get(), text("s:", i).c_str(), nullptr);
    if (value == nullptr) throw std::bad_alloc();
    entries[i]->value = value;
  }
}

}  // namespace

bool suits_iniparser(std::string_view raw_value) {
  constexpr std::size_t longest = 1000;
  return raw_value.size() <= longest && raw_value.find('\\') == std::string_view::npos;
}

void read_values(std::span<Entry* const> entries) {
  // Its dictionary takes quadratic time.
  constexpr std::size_t batch = 100;
  for (std::size_t first = 0; first < entries.size(); first += batch) {
    read_batch(entries.subspan(first, std::min(batch, entries.size() - first)));
  }
}

}  // namespace kvant::core::ini
