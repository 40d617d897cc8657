// The ZooKeeper store: its URL, and the threads between the gate and the tickets.
#include <algorithm>

#include <fmt/core.h>

#include "core/process.hpp"
#include "core/text.hpp"
#include "locks/store.hpp"
#include "locks/stores/zookeeper/inspect.hpp"
#include "locks/stores/zookeeper/tickets.hpp"

namespace holdfast::locks {
namespace zk {
namespace {

using namespace std::chrono_literals;

constexpr std::uint16_t default_port = 2181;
constexpr std::size_t longest_base = 512;

std::string host_list(const core::Url& url) {
  if (url.hosts.empty()) url.fail("a host is missing; write it as zk://HOST:2181,HOST:2181/BASE");
  std::vector<core::Endpoint> hosts = url.hosts;
  // After a failure the library skips a server, so of an even number it would try only half.
  if (hosts.size() % 2 == 0) hosts.push_back(hosts.front());
  std::string list;
  for (const auto& [host, port] : hosts) {
    if (host.find_first_of(",/ ") != std::string::npos) {
      url.fail(fmt::format("{} is not a host name", core::quote(host)));
    }
    // It takes the port from the last colon, and an IPv6 address without brackets.
    list += fmt::format(",{}:{}", host, port == 0 ? default_port : port);
  }
  return list.substr(1);
}

Settings read_url(core::Url& url, Duration lease) {
  for (const std::string_view name : {"ca_file", "cert_file", "key_file"}) {
    if (url.parameters.contains(name)) {
      url.fail(
          fmt::format("?{}= is of no use: this store has no TLS; connect through a tunnel", name));
    }
  }
  url.reject_unknown();
  Settings settings{url.display, host_list(url), url.hosts.size() > 1, url.path};
  if (settings.base.ends_with('/')) settings.base.pop_back();
  if (settings.base.empty()) {
    url.fail("the base path is missing; write it as zk://HOST:2181/BASE, such as /holdfast");
  }
  if (settings.base.size() > longest_base || !is_base_path(settings.base)) {
    url.fail(
        "ZooKeeper takes no such base path; use at most 512 bytes of plain text outside "
        "/zookeeper, with no part that is empty, '.' or '..'");
  }
  if (url.user.empty() != url.password.empty() || url.user.find(':') != std::string::npos) {
    url.fail("give both a user, without ':', and a password, as in zk://USER:PASSWORD@HOST/BASE");
  }
  if (!url.user.empty()) settings.login = url.user + ':' + url.password;
  // Until a server has named its own, the library bounds its handshake by this timeout.
  settings.timeout =
      std::chrono::ceil<std::chrono::milliseconds>(std::clamp<Duration>(lease, 1s, 24h).chrono());
  return settings;
}

class ZooKeeperStore final : public Store, Session::Listener {
 public:
  ZooKeeperStore(Settings settings, StoreContext context)
      : answer_{std::move(context.answer)},
        session_{std::move(settings), *this},
        tickets_{session_, {std::move(context.host), context.pid}} {}

  ~ZooKeeperStore() override {
    {
      const std::scoped_lock lock{session_.mutex()};
      stopping_ = true;
    }
    wake_.notify_one();
    if (timer_.joinable()) timer_.join();
    session_.stop();
  }

  void start() override {
    const std::scoped_lock lock{session_.mutex()};
    session_.start();
    timer_ = core::start_thread("holdfast-zk-due", [this] { run(); });
  }

  void request(Ticket ticket, const Claim& claim) override {
    change([&] { tickets_.request(ticket, claim); });
  }
  void renew(Ticket ticket) override {
    change([&] { tickets_.renew(ticket); });
  }
  void downgrade(Ticket ticket) override {
    change([&] { tickets_.downgrade(ticket); });
  }
  void drop(Ticket ticket) override {
    change([&] { tickets_.drop(ticket); });
  }

  std::vector<LockInfo> list(const Filter& filter) override { return list_locks(session_, filter); }

  bool force_release(std::string_view pool, std::string_view key) override {
    const std::vector<NodeName> holders = break_lock(session_, pool, key);
    std::uint64_t round = 0;
    change([&] {
      for (const NodeName& node : holders) tickets_.broken(node);
      round = rounds_begun_ + (tickets_.answers().empty() ? 0 : 1);
    });
    std::unique_lock lock{session_.mutex()};
    delivered_.wait(lock, [&] { return rounds_ended_ >= round; });
    return !holders.empty();
  }

 private:
  // On a caller's thread, which may send but must leave the answers to the timer's.
  template <class Change>
  void change(Change apply) {
    const std::scoped_lock lock{session_.mutex()};
    apply();
    tickets_.pump();
    if (has_mail() || (!ticking_ && tickets_.needs_ticks())) wake_.notify_one();
  }

  void run() {
    std::unique_lock lock{session_.mutex()};
    core::TimePoint next_tick{};
    while (!stopping_) {
      if (core::Clock::now() >= next_tick) {
        tickets_.tick();
        next_tick = core::Clock::now() + Tickets::tick_period;
      }
      settle(lock);
      ticking_ = tickets_.needs_ticks();
      wake_.wait_until(lock, ticking_ ? next_tick : core::never, [this] {
        return stopping_ || has_mail() || (!ticking_ && tickets_.needs_ticks());
      });
    }
  }

  // One thread answers at a time, so that answers keep their order.
  bool has_mail() { return !tickets_.answers().empty() && rounds_begun_ == rounds_ended_; }

  void settle(std::unique_lock<std::mutex>& lock) override {
    tickets_.pump();
    while (has_mail()) {
      const std::vector<Answer> answers = std::exchange(tickets_.answers(), {});
      ++rounds_begun_;
      lock.unlock();
      for (const Answer& answer : answers) answer_(answer);
      lock.lock();
      ++rounds_ended_;
      delivered_.notify_all();
    }
    if (!ticking_ && tickets_.needs_ticks()) wake_.notify_one();
  }

  void link_changed() override { tickets_.link_changed(); }
  void session_ended() override { tickets_.session_ended(); }
  void node_changed(const std::string& path) override { tickets_.node_changed(path); }

  const std::function<void(const Answer&)> answer_;
  Session session_;
  Tickets tickets_;
  std::thread timer_;
  std::condition_variable wake_;
  std::condition_variable delivered_;
  std::uint64_t rounds_begun_ = 0;
  std::uint64_t rounds_ended_ = 0;
  bool ticking_ = false;
  bool stopping_ = false;
};

}  // namespace
}  // namespace zk

std::unique_ptr<Store> open_zookeeper_store(core::Url url, StoreContext context) {
  zk::Settings settings = zk::read_url(url, context.lease);
  return std::make_unique<zk::ZooKeeperStore>(std::move(settings), std::move(context));
}

}  // namespace holdfast::locks
