// One primary: a link for commands, a link for wake-ups, and the three defences against a server
// that forgets. Once needed, a node keeps itself connected.
#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "locks/stores/redis/layout.hpp"
#include "locks/stores/redis/network.hpp"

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

  /// No lock may be granted before this.
  [[nodiscard]] core::TimePoint opens_at() const { return opens_at_; }
  [[nodiscard]] bool has_enough_replicas() const;
  /// How many replicas must have a grant or renewal before it counts.
  [[nodiscard]] int replicas() const { return replicas_; }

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
  std::optional<Problem> read_identity(std::string_view info);
  std::optional<Problem> read_health(Reply memory, Reply replication);
  void review_trouble();
  void beat(core::TimePoint now);
  void subscribe(std::string_view command, const std::string& stem);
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
  core::TimePoint opens_at_{};
  int replicas_ = 0;
  std::string run_id_;
  std::string script_id_;
  bool reloading_ = false;
  bool sharded_ = false;
  std::map<std::string, std::set<Ticket>, std::less<>> watchers_;
};

}  // namespace holdfast::locks::redis
