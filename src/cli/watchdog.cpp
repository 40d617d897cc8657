// holdfast's side of the watchdog.
#include "cli/watchdog.hpp"

#include <algorithm>
#include <array>
#include <climits>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <system_error>
#include <thread>

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <holdfast/errors.hpp>

#include "cli/descendants.hpp"

namespace holdfast::cli {

Watchdog::Watchdog(const Job& job) {
  if (std::error_code missing;
      std::filesystem::read_symlink("/proc/self", missing) != std::to_string(getpid())) {
    throw ConfigError{"holdfast run finds the command's descendants in /proc; mount it"};
  }
  if (has_children()) strangers_ = descendants();
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) == 0) pid_ = fork();
  if (pid_ < 0)
    throw std::system_error{errno, std::generic_category(), "cannot start the watchdog"};
  close(ends[pid_ == 0 ? 0 : 1]);
  if (pid_ == 0) watch(job, ends[1]);
  socket_ = ends[0];
  prctl(PR_SET_CHILD_SUBREAPER, 1);  // to inherit the job, should the watchdog be killed
}

Watchdog::~Watchdog() {
  close(socket_);
  waitpid(pid_, nullptr, 0);
}

void Watchdog::send(const Order& order, int keep) const {
  Order copy = order;
  iovec data{&copy, sizeof copy};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof keep)> control{};
  msghdr message{};
  message.msg_iov = &data;
  message.msg_iovlen = 1;
  if (keep >= 0) {
    message.msg_control = control.data();
    message.msg_controllen = control.size();
    cmsghdr* const header = CMSG_FIRSTHDR(&message);
    *header = {CMSG_LEN(sizeof keep), SOL_SOCKET, SCM_RIGHTS};
    std::memcpy(CMSG_DATA(header), &keep, sizeof keep);
  }
  sendmsg(socket_, &message, MSG_NOSIGNAL);  // receive() notices a dead watchdog
}

Report Watchdog::receive() const {
  Report report;
  ssize_t size = 0;
  do {  // a reset only says that it left an order unread, and its last report may follow
    size = recv(socket_, &report, sizeof report, 0);
  } while (size < 0 && (errno == ECONNRESET || errno == EINTR));
  if (size == sizeof report) return report;

  for (std::set<pid_t> left; !(left = descendants(strangers_)).empty();) {
    for (const pid_t pid : left) kill(pid, SIGKILL);
    std::this_thread::sleep_for(std::chrono::milliseconds{1});
    for (const pid_t pid : left) waitpid(pid, nullptr, WNOHANG);
  }
  throw LockLost{"the command was killed, because the watchdog that ties it to the lock died"};
}

int milliseconds_until(Clock::time_point time) {
  const auto left = ceil<std::chrono::milliseconds>(time - Clock::now());
  return static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT_MAX));
}

}  // namespace holdfast::cli
