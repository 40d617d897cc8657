#include "locks/stores/redis/network.hpp"

#include <algorithm>
#include <array>
#include <deque>
#include <optional>
#include <thread>

// A program that brings another version of Asio must not share symbols with this one.
#define asio holdfast_asio  // NOLINT(readability-identifier-naming)
#include <asio/io_context.hpp>
#include <asio/ip/tcp.hpp>
#include <asio/post.hpp>
#include <asio/ssl.hpp>
#include <asio/steady_timer.hpp>
#include <asio/write.hpp>
#include <fmt/core.h>
#include <sys/socket.h>

#include <holdfast/errors.hpp>

#include "core/process.hpp"
#include "core/text.hpp"

namespace holdfast::locks::redis {
namespace {

using namespace std::chrono_literals;
using asio::ip::tcp;

asio::ssl::context make_tls_context(const Settings& settings) {
  const core::TlsFiles& files = *settings.tls;
  asio::ssl::context context{asio::ssl::context::tls_client};
  SSL_CTX_set_min_proto_version(context.native_handle(), TLS1_2_VERSION);
  context.set_verify_mode(asio::ssl::verify_peer);
  // Without this, OpenSSL asks for the passphrase of a key on the terminal.
  context.set_password_callback([](std::size_t, auto) { return std::string{}; });
  std::string_view wanted = "?ca_file= must hold certificates in PEM format";
  try {
    files.ca_file.empty() ? context.set_default_verify_paths()
                          : context.load_verify_file(files.ca_file);
    if (files.cert_file.empty()) return context;
    wanted = "?cert_file= must hold a certificate in PEM format";
    context.use_certificate_chain_file(files.cert_file);
    wanted = "?key_file= must hold the certificate's key in PEM format, with no passphrase";
    context.use_private_key_file(files.key_file, asio::ssl::context::pem);
  } catch (const std::system_error& error) {
    throw ConfigError{fmt::format("{}: {} ({})", settings.display, wanted, error.code().message())};
  }
  return context;
}

}  // namespace

struct Loop::State {
  State(std::mutex& store_mutex, Hooks store_hooks)
      : mutex{store_mutex}, hooks{std::move(store_hooks)} {}

  template <class Event>
  void handle(Event event) {
    std::unique_lock lock{mutex};
    event();
    hooks.settle(lock);
  }

  void set_timer() {
    timer.expires_at(next_tick);
    timer.async_wait([this](std::error_code cancelled) {
      if (!cancelled) handle([this] { tick(); });
    });
  }

  void tick() {
    const core::TimePoint now = core::Clock::now();
    next_tick = now + 100ms;
    hooks.tick(now);
    set_timer();
  }

  [[nodiscard]] bool on_own_thread() { return io.get_executor().running_in_this_thread(); }

  std::mutex& mutex;
  Hooks hooks;
  std::optional<asio::ssl::context> tls;
  asio::io_context io;
  asio::steady_timer timer{io};
  core::TimePoint next_tick = core::never;
  std::size_t lookups = 0;
  std::thread thread;
};

Loop::Loop(const Settings& settings, std::mutex& mutex, Hooks hooks)
    : state_{std::make_unique<State>(mutex, std::move(hooks))} {
  if (settings.tls) state_->tls = make_tls_context(settings);
}

Loop::~Loop() = default;

void Loop::tick_by(core::TimePoint time) {
  State& state = *state_;
  if (time >= state.next_tick) return;
  const bool first = std::exchange(state.next_tick, time) == core::never;
  state.set_timer();
  if (first) state.thread = core::start_thread("holdfast-redis", [&state] { state.io.run(); });
}

void Loop::nudge() {
  asio::post(state_->io, [&state = *state_] { state.handle([] {}); });
}

void Loop::stop() {
  state_->io.stop();
  if (state_->thread.joinable()) state_->thread.join();
}

class Link::State : public std::enable_shared_from_this<State> {
 public:
  struct Request {
    std::size_t replies;
    Handler handler;
  };

  State(Loop::State& loop, core::Endpoint endpoint, Events events)
      : loop_{loop}, endpoint_{std::move(endpoint)}, events_{std::move(events)} {}

  void open() {
    std::error_code is_a_name;
    const asio::ip::address address = asio::ip::make_address(endpoint_.host, is_a_name);
    if (loop_.tls) prepare_tls(static_cast<bool>(is_a_name));
    if (!is_a_name) {
      addresses_.emplace_back(address, endpoint_.port);
      asio::post(loop_.io, guarded([this] { connect({}); }));
      return;
    }
    resolver_.async_resolve(
        endpoint_.host, std::to_string(endpoint_.port), tcp::resolver::numeric_service,
        guarded([this](std::error_code error, const tcp::resolver::results_type& found) {
          if (error) return fail({"cannot look up the host: " + error.message()});
          addresses_.assign(found.begin(), found.end());
          // Each attempt starts at another address, so a dead one cannot use them all up.
          const auto first = static_cast<std::ptrdiff_t>(loop_.lookups++ % addresses_.size());
          std::ranges::rotate(addresses_, addresses_.begin() + first);
          connect({});
        }));
  }

  void send(const Commands& commands, Handler handler) {
    if (handler) requests_.push_back({commands.count, std::move(handler)});
    if (silent_since_ == core::never) silent_since_ = core::Clock::now();
    std::string_view bytes = commands.bytes;
    if (idle_ && !tls_) {
      // Writing from the caller's thread saves a wake-up of the loop on each round trip.
      const ssize_t count =
          ::send(socket_.native_handle(), bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
      if (count > 0) bytes.remove_prefix(static_cast<std::size_t>(count));
    }
    unsent_ += bytes;
    if (unsent_.empty() || !std::exchange(idle_, false)) return;
    if (loop_.on_own_thread()) return write();
    asio::post(loop_.io, guarded([this] { write(); }));
  }

  std::deque<Request> close() {
    closed_ = true;
    idle_ = false;
    std::error_code ignored;
    socket_.close(ignored);  // NOLINT(bugprone-unused-return-value)
    resolver_.cancel();
    return std::exchange(requests_, {});
  }

  [[nodiscard]] core::TimePoint silent_since() const { return silent_since_; }

  [[nodiscard]] Problem describe(std::string_view what) const {
    if (!connected_ || heard_) return {std::string{what}};
    return {
        fmt::format("{}; check that it is a Redis port {} TLS", what, tls_ ? "with" : "without")};
  }

 private:
  // Makes a completion handler that runs `step` as an event, unless the link has been closed.
  template <class Step>
  struct Guarded {
    template <class... Results>
    void operator()(Results... results) const {
      self->loop_.handle([&] {
        if (!self->closed_) step(results...);
      });
    }

    std::shared_ptr<State> self;
    Step step;
  };

  template <class Step>
  Guarded<Step> guarded(Step step) {
    return {shared_from_this(), std::move(step)};
  }

  void prepare_tls(bool named) {
    SSL* const ssl = tls_.emplace(socket_, *loop_.tls).native_handle();
    char* const host = endpoint_.host.data();
    if (named) {
      SSL_ctrl(ssl, SSL_CTRL_SET_TLSEXT_HOSTNAME, TLSEXT_NAMETYPE_host_name, host);
      SSL_set1_host(ssl, host);
    } else {
      X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(ssl), host);
    }
  }

  void connect(std::error_code last_error) {
    while (!addresses_.empty()) {
      const tcp::endpoint address = addresses_.front();
      addresses_.pop_front();
      // Asio's own open() would leave the descriptor open across exec.
      const int descriptor = ::socket(address.protocol().family(), SOCK_STREAM | SOCK_CLOEXEC, 0);
      if (descriptor < 0) {
        last_error = {errno, std::generic_category()};
        continue;
      }
      socket_ = tcp::socket{loop_.io, address.protocol(), descriptor};
      socket_.async_connect(
          address, guarded([this](std::error_code error) { error ? connect(error) : secure(); }));
      return;
    }
    fail({"cannot connect: " + last_error.message()});
  }

  void secure() {
    connected_ = true;
    std::error_code ignored;                           // the first read reports a dead socket
    socket_.set_option(tcp::no_delay{true}, ignored);  // NOLINT(bugprone-unused-return-value)
    const auto begin = [this](std::error_code error) {
      if (error) return fail(error);
      read();
      write();
    };
    tls_ ? tls_->async_handshake(asio::ssl::stream_base::client, guarded(begin)) : begin({});
  }

  void write() {
    idle_ = unsent_.empty();
    if (idle_) return;
    sending_ = std::exchange(unsent_, {});
    // After a failed write, the read still brings the server's last words and then the failure.
    const auto next = guarded([this](std::error_code error, std::size_t) {
      if (!error) write();
    });
    tls_ ? asio::async_write(*tls_, asio::buffer(sending_), next)
         : asio::async_write(socket_, asio::buffer(sending_), next);
  }

  void read() {
    auto next = guarded([this](std::error_code error, std::size_t count) {
      error ? fail(error) : receive({received_.data(), count});
    });
    tls_ ? tls_->async_read_some(asio::buffer(received_), std::move(next))
         : socket_.async_read_some(asio::buffer(received_), std::move(next));
  }

  void receive(std::string_view bytes) {
    heard_ = true;
    parser_.feed(bytes);
    for (Parser::Step step{}; (step = parser_.next()) != Parser::Step::incomplete;) {
      if (step == Parser::Step::garbage) {
        return fail({"it does not speak Redis; check the port, and use rediss:// for TLS", true});
      }
      deliver();
      if (closed_) return;
    }
    silent_since_ = requests_.empty() ? core::never : core::Clock::now();
    read();
  }

  void deliver() {
    if (requests_.empty()) {
      if (events_.pushed) events_.pushed(parser_.replies().front());
    } else if (parser_.replies().size() == requests_.front().replies) {
      const Handler handler = std::move(requests_.front().handler);
      requests_.pop_front();
      handler(parser_.replies());
    } else {
      return;
    }
    parser_.clear();
  }

  void fail(std::error_code error) {
    if (error.category() == asio::error::get_ssl_category()) {
      const long verdict = SSL_get_verify_result(tls_->native_handle());
      if (verdict != X509_V_OK) {
        return fail(
            {fmt::format("its certificate is not trusted ({}); check the host and ?ca_file=",
                         X509_verify_cert_error_string(verdict)),
             true});
      }
      if (!heard_) {
        return fail({fmt::format("TLS failed ({}); check the port, ?cert_file= and ?key_file=",
                                 error.message()),
                     true});
      }
    }
    // A server that is full or in protected mode says so and hangs up.
    if (const Replies last = parser_.replies(); !last.empty() && last.front().is_error()) {
      return fail(explain_login(last.front().text()));
    }
    fail(describe(fmt::format("the connection was closed ({})", error.message())));
  }

  void fail(const Problem& problem) const { events_.failed(problem); }

  Loop::State& loop_;
  core::Endpoint endpoint_;
  Events events_;
  tcp::resolver resolver_{loop_.io};
  std::deque<tcp::endpoint> addresses_;
  tcp::socket socket_{loop_.io};
  std::optional<asio::ssl::stream<tcp::socket&>> tls_;
  std::string unsent_;
  std::string sending_;
  std::array<char, 16384> received_{};
  Parser parser_;
  std::deque<Request> requests_;
  core::TimePoint silent_since_ = core::never;
  bool connected_ = false;
  bool heard_ = false;
  bool idle_ = false;  // open, with no write under way
  bool closed_ = false;
};

Link::Link(Loop& loop, const core::Endpoint& endpoint, Events events)
    : state_{std::make_shared<State>(*loop.state_, endpoint, std::move(events))} {
  state_->open();
}

Link::~Link() { state_->close(); }

void Link::send(const Commands& commands, Handler handler) {
  state_->send(commands, std::move(handler));
}

void Link::abandon() {
  for (const State::Request& request : state_->close()) request.handler({});
}

core::TimePoint Link::silent_since() const { return state_->silent_since(); }

Problem Link::silence() const { return state_->describe("it does not answer"); }

}  // namespace holdfast::locks::redis
