// The three defences against a server that forgets a lock: by a restart, by eviction, or by a
// failover. They go by what INFO says. No I/O.
#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>

#include "core/wait.hpp"
#include "locks/stores/redis/problem.hpp"
#include "locks/stores/redis/protocol.hpp"

namespace holdfast::locks::redis {

class Defences {
 public:
  /// `forgot` is called when the server may grant again before its holders can check their locks.
  Defences(const Settings& settings, std::function<void()> forgot)
      : settings_{settings}, forgot_{std::move(forgot)} {}

  // Each gives the reason, if the server must not be used.
  /// On each new connection.
  std::optional<Problem> read_identity(std::string_view info);
  /// On each new connection, and then regularly.
  std::optional<Problem> read_health(Reply memory, Reply replication);

  /// No lock may be granted before this.
  [[nodiscard]] core::TimePoint opens_at() const { return opens_at_; }
  /// How many replicas must have a grant or renewal before it counts.
  [[nodiscard]] int replicas() const { return replicas_; }
  [[nodiscard]] bool has_enough_replicas() const { return replicas_ >= settings_.min_replicas; }

 private:
  const Settings& settings_;
  std::function<void()> forgot_;
  std::string run_id_;
  core::TimePoint opens_at_{};
  int replicas_ = 0;
};

}  // namespace holdfast::locks::redis
