// One primary: a link for commands and a link for wake-ups. Once needed, it keeps itself connected.
#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>

#include "locks/stores/redis/defences.hpp"
#include "locks/stores/redis/layout.hpp"
#include "locks/stores/redis/network.hpp"
#include "locks/stores/redis/watchers.hpp"

namespace holdfast::locks::redis {

class Node;

class Listener {
 public:
  /// The node is ready, perhaps not for the first time. Anything may have happened meanwhile.
  virtual void connected(Node& node) = 0;
  /// The server has restarted, and may grant again before its holders can check their locks.
  virtual void forgot(Node& node) = 0;
  virtual void woken(Node& node, Ticket ticket) = 0;
  /// Slots have changed hands. Nodes that have none left are destroyed after this call.
  virtual void rerouted() = 0;

 protected:
  ~Listener() = default;
};

/// What the parts of one store share.
struct Shared {
  const Settings& settings;
  const Layout& layout;
  Loop& loop;
  Listener& listener;
};

struct Trouble {
  Problem problem;
  core::TimePoint since;
  core::TimePoint latest;
};

class Node {
 public:
  /// A node without a host stands for a primary that is not known yet, and never connects.
  Node(const Shared& shared, core::Endpoint endpoint);
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;

  [[nodiscard]] const core::Endpoint& endpoint() const { return endpoint_; }
  [[nodiscard]] bool ready() const { return greetings_ == 2; }
  [[nodiscard]] const std::optional<Trouble>& trouble() const { return trouble_; }
  /// Why it does not serve, for a user to read.
  [[nodiscard]] std::string excuse() const;
  /// When the current attempt to connect began.
  [[nodiscard]] core::TimePoint attempted() const { return attempted_; }

  /// Asks for a connection without further delay.
  void hurry();
  void tick(core::TimePoint now);
  void disconnect();
  void complain(Problem problem, core::TimePoint since = core::Clock::now());
  /// The server turned an operation down. The trouble stands until succeeded().
  void refused(Problem problem);
  void succeeded();

  [[nodiscard]] const Defences& defences() const { return defences_; }

  // These are for a node that is ready.
  [[nodiscard]] const std::string& script_id() const { return script_id_; }
  [[nodiscard]] bool sharded() const { return sharded_; }
  /// `handler` gets no replies if the link fails first.
  void send(const Commands& commands, Link::Handler handler);
  void reload_script();
  /// Wakes `ticket` whenever Redisson releases the lock, and once when the listening has begun.
  void watch(const std::string& stem, Ticket ticket);
  void unwatch(const std::string& stem, Ticket ticket);

  std::deque<Ticket> backlog;  // those with something to send; it outlasts a lost link
  int flights = 0;             // batches that await their reply

 private:
  void connect(core::TimePoint now);
  void fail(const Problem& problem);
  void greeted(const std::optional<Problem>& problem);
  std::optional<Problem> read_greeting(Replies replies);
  void review_trouble();
  void beat(core::TimePoint now);
  void hear(Reply message);

  const Shared& shared_;
  core::Endpoint endpoint_;
  std::unique_ptr<Link> commands_;
  std::unique_ptr<Link> wakeups_;
  int greetings_ = 0;
  core::Backoff backoff_;
  core::TimePoint connect_at_ = core::never;
  core::TimePoint attempted_{};
  core::TimePoint beat_at_{};
  std::optional<Trouble> trouble_;
  core::TimePoint refused_until_{};
  std::string script_id_;
  bool reloading_ = false;
  bool sharded_ = false;
  Defences defences_;
  Watchers watchers_;
};

}  // namespace holdfast::locks::redis
