#pragma once

#include <string>
#include <string_view>

namespace holdfast::test {

/// A new folder, removed with its content.
class TempDir {
 public:
  TempDir();
  ~TempDir();
  TempDir(const TempDir&) = delete;
  TempDir& operator=(const TempDir&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string operator/(std::string_view name) const;
  /// Writes a file in this folder, and gives its path.
  std::string write(std::string_view name, std::string_view content) const;

 private:
  std::string path_;
};

/// Empty if there is no such file.
std::string read_file(const std::string& path);

}  // namespace holdfast::test
