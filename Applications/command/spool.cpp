#include "Applications/command/spool.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"

namespace kvant::core::command {
namespace {

constexpr std::size_t spool_part_bytes = std::size_t{1} << 18;

}  // namespace

// The last part always stays in memory, so that a single run needs no file.
void Spool::append(std::string_view bytes) {
  if (newest_.size() >= spool_part_bytes) {
    if (folder_.empty()) {
      const char* chosen = std::getenv("TMPDIR");
      folder_ = chosen != nullptr && *chosen != '\0' ? chosen : "/tmp";
    }
    within([&] { spill(); }, "a temporary file in ", printable(folder_));
  }
  newest_ += bytes;
}

void Spool::spill() {
  if (!older_) {
    std::string path = folder_ + "/.kvant-XXXXXX";
    const int number = mkostemp(path.data(), O_CLOEXEC | O_APPEND);
    if (number < 0) fail_from_errno("create it");
    unlink(path.c_str());
    older_ = std::make_unique<OpenFile>(number);
  }
  older_->append({bytes_in(newest_)});
  newest_.clear();
}

void Spool::replay(const std::function<void(std::string_view)>& take) const {
  if (older_) {
    if (lseek(older_->number(), 0, SEEK_SET) != 0) fail_from_errno("read a temporary file");
    std::vector<std::byte> part(spool_part_bytes);
    while (const std::size_t size = older_->fill(part.data(), part.size())) {
      take(as_text({part.data(), size}));
    }
  }
  take(newest_);
}

}  // namespace kvant::core::command
