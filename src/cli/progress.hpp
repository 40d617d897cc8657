#pragma once

#include <chrono>
#include <cstddef>
#include <optional>

#include <holdfast/fanout.hpp>

namespace holdfast::cli {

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
