#include "cli/progress.hpp"

#include <cstdio>
#include <string>
#include <utility>

#include <fmt/core.h>
#include <unistd.h>

namespace holdfast::cli {

Progress::Progress(std::optional<std::size_t> total)
    : total_{total},
      wanted_{isatty(STDERR_FILENO) != 0},
      data_on_terminal_{isatty(STDOUT_FILENO) != 0} {
  show();
}

void Progress::count(ItemState state) {
  if (state == ItemState::not_started) return;
  ++done_;
  if (state == ItemState::failed) ++failed_;
  show();
}

void Progress::show() {
  if (!wanted_) return;
  const auto now = std::chrono::steady_clock::now();
  if (shown_ && now - drawn_ < std::chrono::milliseconds{50}) return;
  const std::string line = fmt::format("\r{}{} done, {} failed\x1b[K", done_,
                                       total_ ? fmt::format(" of {}", *total_) : "", failed_);
  (void)std::fputs(line.c_str(), stderr);
  shown_ = true;
  drawn_ = now;
}

void Progress::hide() {
  if (std::exchange(shown_, false)) (void)std::fputs("\r\x1b[K", stderr);
}

void Progress::hide_for_data() {
  if (data_on_terminal_) hide();
}

}  // namespace holdfast::cli
