#include "png_file.h"

#include <stb_image_write.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <memory>
#include <stdexcept>

namespace {

namespace fs = std::filesystem;
using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

[[noreturn]] void refuse(const std::string& path, const std::string& cause) {
  throw std::runtime_error(path + ": " + cause);
}

// stb's own file writer does not notice a full disk.
bool write_png(std::FILE* file, const picture& canvas) {
  const auto put = [](void* to, void* data, int size) {
    std::fwrite(data, 1, size, static_cast<std::FILE*>(to));
  };
  return file != nullptr &&
         stbi_write_png_to_func(put, file, canvas.width, canvas.height, 3, canvas.pixels, 0) != 0 &&
         std::fflush(file) == 0 && std::ferror(file) == 0;
}

// The group, mode and ACL; and the owner, where this user may give a file away.
bool copy_permissions(const fs::path& from, int to) {
  struct stat earlier = {};
  if (stat(from.c_str(), &earlier) != 0) return errno == ENOENT;
  if (fchown(to, earlier.st_uid, earlier.st_gid) != 0 && fchown(to, -1, earlier.st_gid) != 0) {
    return false;
  }
  const char* name = "system.posix_acl_access";
  std::string acl(1 << 16, '\0');
  const ssize_t size = getxattr(from.c_str(), name, acl.data(), acl.size());
  fremovexattr(to, name);  // what the folder's default ACL gave
  return (size <= 0 || fsetxattr(to, name, acl.data(), size, 0) == 0) &&
         fchmod(to, earlier.st_mode & 0777) == 0;
}

// Writes a draft beside the file, and renames it.
bool replace_with_png(fs::path path, const picture& canvas) {
  while (fs::is_symlink(path)) path = path.parent_path() / fs::read_symlink(path);
  const fs::path draft = path.parent_path() / (".detect-draft-" + std::to_string(getpid()));
  const File file(std::fopen(draft.c_str(), "wbx"), std::fclose);
  if (!file) return false;
  if (copy_permissions(path, fileno(file.get())) && write_png(file.get(), canvas) &&
      fsync(fileno(file.get())) == 0 && std::rename(draft.c_str(), path.c_str()) == 0) {
    return true;
  }
  const int cause = errno;
  unlink(draft.c_str());
  errno = cause;
  return false;
}

}  // namespace

void check_png_target(const std::string& path, const std::string& input) {
  std::string ending = fs::path(path).extension();
  std::transform(ending.begin(), ending.end(), ending.begin(),
                 [](unsigned char letter) { return std::tolower(letter); });
  if (!ending.empty() && ending != ".png") refuse(path, "the output is a PNG file; name it .png");
  if (!fs::is_regular_file(path)) return;
  if (std::error_code fault; fs::equivalent(path, input, fault)) {
    refuse(path, "it is the input; choose another --output");
  }
  if (is_same_file(path, stdout)) return;
  // So the model, its weights and the labels are safe too, under any name.
  std::string start(4, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), 4);
  if (fs::file_size(path) > 0 && start != "\x89PNG") {
    refuse(path, "it is not a PNG file, so it is not replaced");
  }
  if ((fs::status(path).permissions() & fs::perms::owner_write) == fs::perms::none ||
      access(path.c_str(), W_OK) != 0) {
    refuse(path, "it is read-only");
  }
}

void save_png(const std::string& path, const picture& canvas) {
  bool written = false;
  if (is_same_file(path, stdout)) {
    written = write_png(stdout, canvas);
  } else if (fs::is_other(path)) {  // a pipe or a device
    written = write_png(File(std::fopen(path.c_str(), "wb"), std::fclose).get(), canvas);
  } else {
    written = replace_with_png(path, canvas);
  }
  if (!written) refuse(path, std::string("cannot write it: ") + std::strerror(errno));
}

bool is_same_file(const std::string& path, std::FILE* stream) {
  struct stat named = {};
  struct stat held = {};
  return stat(path.c_str(), &named) == 0 && fstat(fileno(stream), &held) == 0 &&
         named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}
