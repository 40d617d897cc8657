#pragma once

#include <array>
#include <memory>
#include <new>

#include <curl/curl.h>

#include "fanout/poller.hpp"
#include "fanout/transport.hpp"

namespace holdfast::fanout {

template <auto Free>
struct Freer {
  void operator()(auto* pointer) const { Free(pointer); }
};

template <class T>
T* allocated(T* pointer) {
  if (pointer == nullptr) throw std::bad_alloc{};
  return pointer;
}

/// An easy handle, which serves one exchange after another.
class Easy {
 public:
  /// `connected` is set whenever a new connection is ready.
  Easy(const HttpOptions& options, Poller& poller, bool& connected);
  static Easy& of(CURL* handle);

  [[nodiscard]] CURL* handle() const { return handle_.get(); }

  void load(Exchange& exchange);

  // Older libcurls leave the reset of an HTTP/2 stream in a buffer, and the server works on. So a
  // stream that is cut short closes its connection if it is the last, or else has another flush it.
  void close_if_last() { set(CURLOPT_FORBID_REUSE, 1L); }
  void flush_connection() const;
  /// The local port of a connection that other exchanges may be using too, or 0.
  [[nodiscard]] int shared_port() const { return shared_port_; }
  void unload() { shared_port_ = 0; }

  Exchange& conclude(CURLcode code);

 private:
  template <class Value>
  void set(CURLoption option, Value value) {
    curl_easy_setopt(handle(), option, value);
  }

  template <class Value>
  [[nodiscard]] Value info(CURLINFO what) const {
    Value value{};
    curl_easy_getinfo(handle(), what, &value);
    return value;
  }

  void append_header(const std::string& line);
  bool fail(Fault fault, std::string cause);
  static int before_sending(void* self, char* ip, char* own_ip, int port, int own_port);
  template <bool (Easy::*Add)(std::string_view)>
  static std::size_t receive(char* data, std::size_t one, std::size_t size, void* self);
  bool add_header(std::string_view line);
  bool add_body(std::string_view piece);

  std::size_t max_body_;
  bool& connected_;
  Exchange* exchange_ = nullptr;
  std::size_t header_bytes_ = 0;
  bool may_share_ = false;
  int shared_port_ = 0;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<curl_slist, Freer<curl_slist_free_all>> headers_;
  std::unique_ptr<CURL, Freer<curl_easy_cleanup>> handle_{allocated(curl_easy_init())};
};

}  // namespace holdfast::fanout
