// What `holdfast fanout` writes: JSON Lines or one merged array, and progress.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdio>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <holdfast/http.hpp>

namespace holdfast::cli {

/// One call's line, with its line break. `response` may be null.
std::string json_line(const std::string& url, ItemState state, const Response* response,
                      const std::string& error);

/// The elements of a body that is a JSON array, as the server wrote them. Throws Error otherwise.
std::string array_elements(const Response& response);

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

/// A line on stderr that counts the calls, if stderr is a terminal.
class Progress {
 public:
  explicit Progress(std::optional<std::size_t> total);
  ~Progress() { hide(); }
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;

  void count(ItemState state);
  /// Makes room for a message.
  void hide();
  /// Makes room for data, if that goes to a terminal too.
  void hide_for_data();

 private:
  void show();

  std::optional<std::size_t> total_;
  bool wanted_;
  bool data_on_terminal_;
  bool shown_ = false;
  std::size_t done_ = 0;
  std::size_t failed_ = 0;
  std::chrono::steady_clock::time_point drawn_;
};

}  // namespace holdfast::cli
