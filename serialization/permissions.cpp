#include "serialization/permissions.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/error.h"

namespace kvant::core {
namespace {

constexpr const char* acl_attribute = "system.posix_acl_access";
constexpr const char* other_access_attributes[] = {"system.nfs4_acl", "security.selinux",
                                                   "security.SMACK64"};

// Empty, with the cause in errno, if there is none.
std::string extended_attribute(const std::string& path, const char* name) {
  std::string value(XATTR_SIZE_MAX, '\0');
  errno = ENODATA;
  const ssize_t size = getxattr(path.c_str(), name, value.data(), value.size());
  value.resize(size > 0 ? size : 0);
  return value;
}

// Linux stores a version, and then for each entry a tag, permissions and an id, in little-endian.
void limit_owning_group(std::string& acl, mode_t most) {
  constexpr char owning_group_tag = 4;
  for (std::size_t entry = 4; entry + 8 <= acl.size(); entry += 8) {
    if (acl[entry] == owning_group_tag) acl[entry + 2] &= static_cast<char>(most);
  }
}

bool means_no_acl(int cause) { return cause == ENODATA || cause == ENOTSUP || cause == ENOSYS; }

}  // namespace

void refuse_read_only(const std::string& path, const struct stat& facts) {
  if ((facts.st_mode & S_IWUSR) == 0 ||
      (faccessat(AT_FDCWD, path.c_str(), W_OK, AT_EACCESS) != 0 && errno == EACCES)) {
    fail(Fault::io, "it is read-only; make it writable, or choose another name");
  }
}

void copy_permissions(const std::string& path, const struct stat& facts, const OpenFile& file) {
  std::string acl = extended_attribute(path, acl_attribute);
  if (acl.empty() && !means_no_acl(errno) && errno != ENOENT) fail_from_errno("read its ACL");
  for (const uid_t owner : {facts.st_uid, static_cast<uid_t>(-1)}) {
    if (fchown(file.number(), owner, facts.st_gid) == 0) break;
  }
  mode_t mode = facts.st_mode & 0777;
  if (file.facts().st_gid != facts.st_gid) {
    // The new group had only what everyone has. With an ACL, the mode's group bits are its mask.
    const mode_t everyone = mode & S_IRWXO;
    limit_owning_group(acl, everyone);
    if (acl.empty()) mode &= ~S_IRWXG | everyone << 3;
  }
  if (!acl.empty()) {
    if (fsetxattr(file.number(), acl_attribute, acl.data(), acl.size(), 0) != 0) {
      fail_from_errno("keep its ACL");
    }
  } else if (fgetxattr(file.number(), acl_attribute, nullptr, 0) > 0 &&
             fremovexattr(file.number(), acl_attribute) != 0) {
    fail_from_errno("keep its folder's default ACL off it");
  }
  fchmod(file.number(), mode);
  for (const char* name : other_access_attributes) {
    const std::string value = extended_attribute(path, name);
    if (!value.empty()) fsetxattr(file.number(), name, value.data(), value.size(), 0);
  }
}

}  // namespace kvant::core
