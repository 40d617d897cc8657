#pragma once

#include <cstdio>
#include <memory>
#include <string_view>

namespace holdfast::cli {

/// Collects elements in a temporary file, since none may be printed before all have come.
class Merger {
 public:
  Merger();
  void add(std::string_view elements);
  void print_all();

 private:
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_;
  bool empty_ = true;
};

}  // namespace holdfast::cli
