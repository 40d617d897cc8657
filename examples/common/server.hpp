// A toy HTTP server on 127.0.0.1 for the examples: GET only, and a thread per connection.
#pragma once

#include <array>
#include <cerrno>
#include <cstdint>
#include <functional>
#include <future>
#include <list>
#include <string>
#include <system_error>
#include <thread>
#include <utility>

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

namespace example {

struct Reply {
  int status = 200;
  std::string body{};
};

class Server {
 public:
  /// Gets the path with its query, on many threads at once.
  using Handler = std::function<Reply(const std::string& path)>;

  /// Port 0 is any free one.
  explicit Server(Handler handler, std::uint16_t port = 0) : handler_{std::move(handler)} {
    sockaddr_in address{AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}};
    auto* const name = reinterpret_cast<sockaddr*>(&address);
    socklen_t size = sizeof address;
    const int on = 1;
    setsockopt(listener_.number, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    if (bind(listener_.number, name, size) != 0 || listen(listener_.number, SOMAXCONN) != 0 ||
        getsockname(listener_.number, name, &size) != 0) {
      throw std::system_error{errno, std::generic_category(), "cannot listen on 127.0.0.1"};
    }
    url_ = "http://127.0.0.1:" + std::to_string(ntohs(address.sin_port));
    listener_.served = std::async(std::launch::async, [this] { accept_clients(); });
  }

  /// `http://127.0.0.1:PORT`
  [[nodiscard]] const std::string& url() const { return url_; }

 private:
  // A socket and the thread that serves it. Shutting the socket down ends the thread.
  struct Socket {
    explicit Socket(int descriptor) : number{descriptor} {}
    ~Socket() {
      shutdown(number, SHUT_RDWR);
      if (served.valid()) served.wait();
      close(number);
    }

    int number;
    std::future<void> served;
  };

  void accept_clients() const {
    std::list<Socket> clients;
    for (int client = 0; (client = accept4(listener_.number, {}, {}, SOCK_CLOEXEC)) >= 0;) {
      clients.remove_if([](const Socket& old) {
        return old.served.wait_for(std::chrono::seconds{0}) == std::future_status::ready;
      });
      clients.emplace_back(client).served = std::async(std::launch::async, [this, client] {
        while (answer(client)) {
        }
        shutdown(client, SHUT_RDWR);
      });
    }
  }

  [[nodiscard]] bool answer(int client) const {
    std::string head;
    for (std::array<char, 4096> buffer{}; head.find("\r\n\r\n") == std::string::npos;) {
      const ssize_t count = recv(client, buffer.data(), buffer.size(), 0);
      if (count <= 0 || head.size() > 65536) return false;
      head.append(buffer.data(), static_cast<std::size_t>(count));
    }
    const bool is_get = head.starts_with("GET /");
    Reply reply{405, "only GET is served\n"};
    try {
      if (is_get) reply = handler_(head.substr(4, head.find(' ', 4) - 4));
    } catch (const std::exception& error) {
      reply = {500, error.what()};
    }
    const std::string text = "HTTP/1.1 " + std::to_string(reply.status) +
                             " \r\nContent-Length: " + std::to_string(reply.body.size()) +
                             "\r\n\r\n" + reply.body;
    return send(client, text.data(), text.size(), MSG_NOSIGNAL) > 0 && is_get;
  }

  Handler handler_;
  std::string url_;
  Socket listener_{socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0)};
};

}  // namespace example
