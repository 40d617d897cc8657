#pragma once

#include <chrono>
#include <cstdint>
#include <memory>

#include "locks/stores/file/folder.hpp"

namespace holdfast::locks::file {

inline std::int64_t wall_microseconds() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::microseconds{1};
}

/// The grant numbers of a folder, shared by its processes through a mapped file. They follow the
/// wall clock in microseconds, which outlasts a deleted folder, and they stay under a ceiling on
/// disk, which outlasts a power cut with a clock that was set back.
class FenceCounter {
 public:
  explicit FenceCounter(const Folder& folder);

  std::int64_t next();
  [[nodiscard]] bool intact() const { return still_linked(file_); }

 private:
  struct Page;
  struct Unmap {
    void operator()(Page* page) const;
  };

  const Folder& folder_;
  core::Descriptor file_;
  std::unique_ptr<Page, Unmap> page_;
};

}  // namespace holdfast::locks::file
