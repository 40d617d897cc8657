#include "support/process.hpp"

#include <array>
#include <csignal>
#include <stdexcept>

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/text.hpp"

namespace holdfast::test {
namespace {

struct Pipe {
  core::Descriptor read;
  core::Descriptor write;
};

Pipe make_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw std::runtime_error{core::error_text(errno)};
  return {core::Descriptor{ends[0]}, core::Descriptor{ends[1]}};
}

// setpriv(1) and env(1) prepare the child, so that nothing runs between fork and exec.
std::vector<std::string> wrap(const std::vector<std::string>& command,
                              const ProcessOptions& options) {
  std::vector<std::string> words{"setpriv", "--pdeathsig=KILL"};
  if (!options.user.empty() && geteuid() == 0) {
    words.insert(words.end(), {"--reuid=" + options.user, "--regid=65534", "--clear-groups"});
  }
  words.insert(words.end(), {"env", "--default-signal"});
  for (const std::string& name : options.environment) {
    if (name.find('=') == std::string::npos) words.push_back("--unset=" + name);
  }
  for (const std::string& setting : options.environment) {
    if (setting.find('=') != std::string::npos) words.push_back(setting);
  }
  words.insert(words.end(), command.begin(), command.end());
  return words;
}

pid_t spawn(std::vector<std::string> words, const std::array<int, 3>& standard) {
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (int target = 0; const int source : standard) {
    posix_spawn_file_actions_adddup2(&actions, source, target++);
  }
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
  pid_t pid = -1;
  const int error =
      posix_spawnp(&pid, arguments[0], &actions, &attributes, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  posix_spawnattr_destroy(&attributes);
  if (error != 0) throw std::runtime_error{"cannot start setpriv: " + core::error_text(error)};
  return pid;
}

void drain(const pollfd& polled, core::Descriptor& source, std::string& text) {
  if (polled.revents == 0) return;
  std::array<char, 65536> buffer{};
  const ssize_t count = read(source.get(), buffer.data(), buffer.size());
  if (count > 0) {
    text.append(buffer.data(), static_cast<std::size_t>(count));
  } else {
    source = {};
  }
}

}  // namespace

Process::Process(const std::vector<std::string>& command, const ProcessOptions& options)
    : name_{command.front()} {
  (void)std::signal(SIGPIPE, SIG_IGN);  // a child that stops reading must not kill the tests
  Pipe in = make_pipe();
  Pipe out = make_pipe();
  Pipe err = make_pipe();
  if (!options.log.empty()) {
    constexpr int flags = O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC;
    out.write = core::Descriptor{open(options.log.c_str(), flags, 0666)};
    err.write = core::Descriptor{open(options.log.c_str(), flags, 0666)};
  }
  pid_ = spawn(wrap(command, options), {in.read.get(), out.write.get(), err.write.get()});
  in_ = std::move(in.write);
  out_ = std::move(out.read);
  err_ = std::move(err.read);
}

Process::~Process() {
  kill(-pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

// The child stays unreaped until the destructor, so that its pid never names another process.
std::optional<int> Process::status() const {
  siginfo_t info{};
  waitid(P_PID, static_cast<id_t>(pid_), &info, WEXITED | WNOHANG | WNOWAIT);
  if (info.si_pid == 0) return std::nullopt;
  return info.si_code == CLD_EXITED ? info.si_status : 128 + info.si_status;
}

bool Process::running() const { return !status(); }

void Process::signal(int number) const {
  kill(pid_, number);
  // Its threads run on until one of them has been scheduled to take the signal.
  siginfo_t change{};
  if (number == SIGSTOP)
    waitid(P_PID, static_cast<id_t>(pid_), &change, WSTOPPED | WEXITED | WNOWAIT);
}

void Process::write(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t count = ::write(in_.get(), text.data(), text.size());
    if (count < 0) return;
    text.remove_prefix(static_cast<std::size_t>(count));
  }
}

template <class Done>
void Process::read_until(Done done, Limit limit) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!done()) {
    const auto left = std::chrono::ceil<Limit>(deadline - std::chrono::steady_clock::now());
    if (left <= Limit{0} || (!out_ && !err_)) {
      throw std::runtime_error{fmt::format("{} {}; stdout: {}; stderr: {}", name_,
                                           out_ || err_ ? "took too long" : "ended early",
                                           out_text_, err_text_)};
    }
    std::array<pollfd, 2> polled{{{out_.get(), POLLIN, 0}, {err_.get(), POLLIN, 0}}};
    poll(polled.data(), polled.size(), static_cast<int>(left.count()));
    drain(polled[0], out_, out_text_);
    drain(polled[1], err_, err_text_);
  }
}

std::string Process::read_line(Limit limit) {
  read_until([&] { return out_text_.find('\n') != std::string::npos; }, limit);
  std::string line = out_text_.substr(0, out_text_.find('\n'));
  out_text_.erase(0, line.size() + 1);
  return line;
}

void Process::await_error_text(std::string_view text, Limit limit) {
  read_until([&] { return err_text_.find(text) != std::string::npos; }, limit);
}

Finished Process::finish(Limit limit) {
  in_ = {};
  read_until([&] { return !out_ && !err_; }, limit);
  return {wait(limit), std::move(out_text_), std::move(err_text_)};
}

int Process::wait(Limit limit) const {
  if (!eventually([&] { return !running(); }, limit)) {
    throw std::runtime_error{name_ + " did not exit"};
  }
  return *status();
}

Finished run(const std::vector<std::string>& command, std::string_view input,
             const ProcessOptions& options) {
  Process process{command, options};
  process.write(input);
  return process.finish(4 * patience);
}

std::string must_run(const std::vector<std::string>& command, const ProcessOptions& options) {
  const Finished finished = run(command, {}, options);
  if (finished.status != 0) {
    throw std::runtime_error{fmt::format("{} exited with {}: {}{}", command.front(),
                                         finished.status, finished.out, finished.err)};
  }
  return finished.out;
}

}  // namespace holdfast::test
