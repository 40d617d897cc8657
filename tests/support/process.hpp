#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <sys/types.h>

#include "core/process.hpp"
#include "support/eventually.hpp"

namespace holdfast::test {

struct ProcessOptions {
  std::vector<std::string> environment{};  // NAME=VALUE sets and NAME unsets
  std::string log{};                       // a file for stdout and stderr, in place of pipes
  std::string user{};                      // whom to run as, when the tests run as root
};

struct Finished {
  int status;  // as a shell reports it: 128 + signal for a killed process
  std::string out;
  std::string err;
};

/// A child in a process group of its own. The group is killed by the destructor, and the child
/// also when the thread that started it ends. Whatever waits throws once `limit` has passed.
class Process {
 public:
  using Limit = std::chrono::milliseconds;

  explicit Process(const std::vector<std::string>& command, const ProcessOptions& options = {});
  ~Process();
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool running() const;
  void signal(int number) const;

  void write(std::string_view text) const;
  /// The next line of stdout, without its line break.
  std::string read_line(Limit limit = patience);
  /// Waits until stderr has shown `text`.
  void await_error_text(std::string_view text, Limit limit = patience);
  /// Closes stdin, reads both outputs to their end, and waits for the exit.
  Finished finish(Limit limit = patience);
  /// Waits for the exit alone, and gives the status.
  int wait(Limit limit = patience) const;

 private:
  template <class Done>
  void read_until(Done done, Limit limit);
  [[nodiscard]] std::optional<int> status() const;

  std::string name_;
  pid_t pid_ = -1;
  core::Descriptor in_;
  core::Descriptor out_;
  core::Descriptor err_;
  std::string out_text_;
  std::string err_text_;
};

/// Runs a command to its end, with `input` on its stdin.
Finished run(const std::vector<std::string>& command, std::string_view input = {},
             const ProcessOptions& options = {});

/// Runs a set-up command, and throws its messages if it fails. Gives its stdout.
std::string must_run(const std::vector<std::string>& command, const ProcessOptions& options = {});

}  // namespace holdfast::test
