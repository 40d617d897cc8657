#include "support/files.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <system_error>

namespace holdfast::test {

TempDir::TempDir() : path_{std::filesystem::temp_directory_path() / "holdfast-XXXXXX"} {
  if (mkdtemp(path_.data()) == nullptr) throw std::system_error{errno, std::generic_category()};
}

TempDir::~TempDir() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string TempDir::operator/(std::string_view name) const {
  return path_ + '/' + std::string{name};
}

std::string TempDir::write(std::string_view name, std::string_view content) const {
  std::string file = *this / name;
  std::ofstream{file, std::ios::binary} << content;
  return file;
}

std::string read_file(const std::string& path) {
  std::ostringstream content;
  content << std::ifstream{path, std::ios::binary}.rdbuf();
  return content.str();
}

}  // namespace holdfast::test
