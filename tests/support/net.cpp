#include "support/net.hpp"

#include <mutex>
#include <stdexcept>
#include <vector>

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>

#include "core/text.hpp"
#include "core/wait.hpp"

namespace holdfast::test {
namespace {

using Attach = int (*)(int, const sockaddr*, socklen_t);

void enable(const core::Descriptor& socket, int level, int option) {
  const int on = 1;
  setsockopt(socket.get(), level, option, &on, sizeof on);
}

// A socket after `attach`, which is bind or connect. Empty if that failed.
core::Descriptor attached(int type, std::uint16_t port, Attach attach) {
  core::Descriptor result{socket(AF_INET, type | SOCK_CLOEXEC, 0)};
  if (type == SOCK_STREAM) {
    enable(result, SOL_SOCKET, SO_REUSEADDR);
    enable(result, IPPROTO_TCP, TCP_NODELAY);
  }
  const sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
  if (attach(result.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) != 0) {
    return {};
  }
  return result;
}

}  // namespace

std::uint16_t free_port() {
  // Holding the UDP port of the same number is the reservation.
  static std::mutex mutex;
  static std::vector<core::Descriptor> reservations;
  const std::scoped_lock lock{mutex};
  for (;;) {
    const auto port = static_cast<std::uint16_t>(12000 + core::thread_random()() % 14000);
    core::Descriptor reservation = attached(SOCK_DGRAM, port, bind);
    if (reservation && attached(SOCK_STREAM, port, bind)) {
      reservations.push_back(std::move(reservation));
      return port;
    }
  }
}

core::Descriptor listen_on(std::uint16_t port) {
  core::Descriptor listener = attached(SOCK_STREAM, port, bind);
  if (!listener || listen(listener.get(), SOMAXCONN) != 0) {
    throw std::runtime_error{"cannot listen: " + core::error_text(errno)};
  }
  return listener;
}

core::Descriptor accept_from(const core::Descriptor& listener) {
  return core::Descriptor{accept4(listener.get(), nullptr, nullptr, SOCK_CLOEXEC)};
}

core::Descriptor connect_to(std::uint16_t port) { return attached(SOCK_STREAM, port, connect); }

bool send_all(const core::Descriptor& socket, std::string_view data) {
  while (!data.empty()) {
    const ssize_t count = send(socket.get(), data.data(), data.size(), MSG_NOSIGNAL);
    if (count < 0) return false;
    data.remove_prefix(static_cast<std::size_t>(count));
  }
  return true;
}

}  // namespace holdfast::test
