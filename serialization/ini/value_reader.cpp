#include "serialization/ini/value_reader.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <memory>

#if __has_include(<iniparser/iniparser.h>)
#include <iniparser/iniparser.h>
#else
#include <iniparser.h>
#endif

#include "base/error.h"
#include "serialization/open_file.h"

namespace kvant::core::ini {
namespace {

// iniparser 4.1 reads only from a path. This one names memory. It is checked too, since iniparser
// would print its failure to open it.
std::string path_with(const OpenFile& memory, const std::string& content) {
  std::string path = text("/proc/self/fd/", memory.number());
  if (!memory.is_open() || !OpenFile(path, O_RDONLY).is_open()) {
    fail(Fault::io, "reading INI text needs two free file descriptors and a mounted /proc");
  }
  within([&] { memory.append({bytes_in(content)}); }, "a copy of the INI text in memory");
  return path;
}

// Keys are numbers, so iniparser has no names to merge or to lower.
void read_batch(std::span<Entry* const> entries) {
  std::string content = "[s]\n";
  for (std::size_t i = 0; i < entries.size(); ++i)
    content += text(i, " = ", entries[i]->value, "\n");
  const OpenFile memory(memfd_create("kvant-ini", MFD_CLOEXEC));
  const std::unique_ptr<dictionary, void (*)(dictionary*)> values(
      iniparser_load(path_with(memory, content).c_str()), iniparser_freedict);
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
