#include "locks/stores/file/folder.hpp"

#include <algorithm>
#include <array>
#include <filesystem>

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include <holdfast/errors.hpp>

#include "core/text.hpp"

namespace holdfast::locks::file {
namespace {

// There a holder on another host would look dead, and two would hold the lock.
bool on_the_network(int descriptor) {
  constexpr std::array<std::uint32_t, 6> kinds{NFS_SUPER_MAGIC,  SMB2_SUPER_MAGIC,
                                               CIFS_SUPER_MAGIC, CEPH_SUPER_MAGIC,
                                               AFS_FS_MAGIC,     OCFS2_SUPER_MAGIC};
  struct statfs system{};
  fstatfs(descriptor, &system);
  return std::ranges::count(kinds, static_cast<std::uint32_t>(system.f_type)) > 0;
}

}  // namespace

Folder::Folder(std::string path) : path_{std::move(path)} {
  std::error_code error;
  std::filesystem::create_directories(path_, error);
  if (error) {
    errno = error.value();
    fail("make", "");
  }
  descriptor_ = core::Descriptor{::open(path_.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC)};
  if (fstat(descriptor(), &status_) != 0) fail("open", "");
  if (on_the_network(descriptor())) {
    throw ConfigError{fmt::format(
        "{} is on a network file system, and the file store serves one host; use a local folder, "
        "or Redis or ZooKeeper",
        core::quote(path_))};
  }
  if (mkdirat(descriptor(), clients, 0700) == 0) {
    share(core::Descriptor{openat(descriptor(), clients, O_DIRECTORY | O_CLOEXEC | O_NOFOLLOW)},
          status_.st_mode & 07777);
  } else if (errno != EEXIST) {
    fail("make", clients);
  }
}

core::Descriptor Folder::open(const std::string& name) const {
  constexpr int flags = O_RDWR | O_CLOEXEC | O_NOFOLLOW;
  for (;;) {
    core::Descriptor file{openat(descriptor(), name.c_str(), flags)};
    if (!file && errno != ENOENT) fail("open", name);
    if (file) return file;

    file = core::Descriptor{openat(descriptor(), name.c_str(), flags | O_CREAT | O_EXCL, 0600)};
    if (!file && errno != EEXIST) fail("make", name);
    if (!file) continue;
    share(file);
    return file;
  }
}

void Folder::share(const core::Descriptor& file) const {
  const mode_t writers = status_.st_mode & 0222;
  share(file, writers | writers << 1);
}

void Folder::share(const core::Descriptor& file, mode_t mode) const {
  // Only root can give a file away, and only a member can choose its group.
  const uid_t owner = user_ == 0 ? status_.st_uid : user_;
  if (owner != user_ || (mode & 077) != 0) {
    [[maybe_unused]] const int refused = fchown(file.get(), owner, status_.st_gid);
  }
  if (mode != 0600) fchmod(file.get(), mode);
}

bool Folder::in_place() const {
  struct stat now{};
  return stat(path_.c_str(), &now) == 0 && now.st_dev == status_.st_dev &&
         now.st_ino == status_.st_ino;
}

std::vector<std::string> Folder::names(const std::string& within, std::string_view suffix) const {
  std::vector<std::string> found;
  std::error_code error;
  for (std::filesystem::directory_iterator entry{path_ + '/' + within, error}, end; entry != end;
       entry.increment(error)) {
    std::string name = entry->path().filename();
    if (name.ends_with(suffix)) found.push_back(std::move(name));
  }
  errno = error.value();
  if (error) fail("read", within);
  return found;
}

void Folder::fail(std::string_view action, std::string_view name) const {
  const int number = errno;
  const std::string message =
      fmt::format("cannot {} {}: {}", action,
                  core::quote(name.empty() ? path_ : fmt::format("{}/{}", path_, name)),
                  core::error_text(number));
  constexpr std::array unfit{EACCES, EPERM, EROFS,  ENOTDIR,     EISDIR,
                             EEXIST, ELOOP, ENOENT, ENAMETOOLONG};
  if (std::ranges::count(unfit, number) == 0) throw Unavailable{message};
  throw ConfigError{message + "; the store needs a local folder that this user can write in"};
}

void Folder::fail_unknown_format(std::string_view name) const {
  throw ConfigError{fmt::format(
      "{} was not written by this version of holdfast; give the store a folder of its own",
      core::quote(fmt::format("{}/{}", path_, name)))};
}

bool still_linked(const core::Descriptor& file) {
  struct stat status{};
  return fstat(file.get(), &status) == 0 && status.st_nlink > 0;
}

}  // namespace holdfast::locks::file
