// The transport on libcurl's multi interface.
#include <algorithm>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "fanout/curl_easy.hpp"

namespace holdfast::fanout {
namespace {

class CurlTransport final : public Transport {
 public:
  explicit CurlTransport(const HttpOptions& options) : options_{options} {
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, &on_socket);
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, &poller_);
    curl_multi_setopt(multi_.get(), CURLMOPT_TIMERFUNCTION, &on_timer);
    curl_multi_setopt(multi_.get(), CURLMOPT_TIMERDATA, this);
    // By default the cache shrinks with the number of transfers, and closes warm connections.
    curl_multi_setopt(multi_.get(), CURLMOPT_MAXCONNECTS, 2L * options.limit + 32);
    curl_easy_setopt(blank_.get(), CURLOPT_NOSIGNAL,
                     1L);  // the multi handle follows the last added
  }

  void begin(Exchange& exchange) override {
    if (spare_.empty()) {
      spare_.push_back(
          all_.emplace_back(std::make_unique<Easy>(options_, poller_, connected_)).get());
    }
    Easy& easy = *spare_.back();
    easy.load(exchange);
    if (curl_multi_add_handle(multi_.get(), easy.handle()) != CURLM_OK) throw std::bad_alloc{};
    spare_.pop_back();
    exchange.handle = &easy;
  }

  void abort(Exchange& exchange) override {
    static_cast<Easy*>(exchange.handle)->close_if_last();
    remove(exchange, true);
  }

  void poll(core::TimePoint deadline, std::vector<Exchange*>& ended) override {
    flush_resets();
    if (timer_ <= core::Clock::now()) {
      timer_ = core::never;
      act(CURL_SOCKET_TIMEOUT, 0);
      collect(ended);
    }
    if (!ended.empty()) deadline = {};
    for (const epoll_event& event : poller_.wait(std::min(deadline, timer_))) {
      // An error shows when libcurl reads, which also gets what came before it.
      act(event.data.fd, ((event.events & ~EPOLLOUT) != 0 ? CURL_CSELECT_IN : 0) |
                             ((event.events & EPOLLOUT) != 0 ? CURL_CSELECT_OUT : 0));
    }
    collect(ended);
  }

  void wake() override { poller_.wake(); }

 private:
  void remove(Exchange& exchange, bool cut_short) {
    auto* const easy = static_cast<Easy*>(std::exchange(exchange.handle, nullptr));
    if (cut_short && easy->shared_port() != 0) unflushed_ports_.insert(easy->shared_port());
    curl_multi_remove_handle(multi_.get(), easy->handle());
    easy->unload();
    spare_.push_back(easy);
  }

  void flush_resets() {
    if (unflushed_ports_.empty()) return;
    for (const auto& easy : all_) {
      if (unflushed_ports_.erase(easy->shared_port()) > 0) easy->flush_connection();
    }
    unflushed_ports_.clear();
  }

  void act(curl_socket_t socket, int events) {
    int running = 0;
    curl_multi_socket_action(multi_.get(), socket, events, &running);
  }

  // Calls wait for a new connection in case it speaks HTTP/2. If it does not, libcurl 8.14 leaves
  // them waiting for its first response, or until any handle is removed.
  void release_waiting() {
    if (!std::exchange(connected_, false)) return;
    curl_multi_add_handle(multi_.get(), blank_.get());
    curl_multi_remove_handle(multi_.get(), blank_.get());
  }

  void collect(std::vector<Exchange*>& ended) {
    release_waiting();
    int left = 0;
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &left)) {
      Exchange& exchange = Easy::of(message->easy_handle).conclude(message->data.result);
      remove(exchange, exchange.reply.fault != Fault::none);
      ended.push_back(&exchange);
    }
  }

  static int on_socket(CURL* /*easy*/, curl_socket_t socket, int what, void* poller,
                       void* /*data*/) {
    static_cast<Poller*>(poller)->want(socket, ((what & CURL_POLL_IN) != 0 ? EPOLLIN : 0U) |
                                                   ((what & CURL_POLL_OUT) != 0 ? EPOLLOUT : 0U));
    return 0;
  }

  static int on_timer(CURLM* /*multi*/, long milliseconds, void* self) {
    static_cast<CurlTransport*>(self)->timer_ =
        milliseconds < 0 ? core::never
                         : core::Clock::now() + std::chrono::milliseconds{milliseconds};
    return 0;
  }

  const HttpOptions& options_;
  Poller poller_;
  core::TimePoint timer_ = core::never;
  std::unique_ptr<CURLM, Freer<curl_multi_cleanup>> multi_{allocated(curl_multi_init())};
  std::unique_ptr<CURL, Freer<curl_easy_cleanup>> blank_{allocated(curl_easy_init())};
  bool connected_ = false;
  std::vector<std::unique_ptr<Easy>> all_;
  std::vector<Easy*> spare_;
  std::set<int> unflushed_ports_;
};

}  // namespace

std::unique_ptr<Transport> make_curl_transport(const HttpOptions& options) {
  static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
  if (started != CURLE_OK) {
    throw ConfigError{fmt::format("cannot start libcurl: {}", curl_easy_strerror(started))};
  }
  return std::make_unique<CurlTransport>(options);
}

}  // namespace holdfast::fanout
