// The one rule of the stores that keep a queue per key: given the queue, whom do I wait for?
#pragma once

#include <cstddef>
#include <span>

#include <holdfast/locks/options.hpp>

namespace holdfast::locks {

struct Place {
  Mode mode = Mode::exclusive;
  int permits = 0;  // 0 for a plain lock
};

/// The positions from `first` up to, but without, `last`.
struct Blockers {
  std::size_t first = 0;
  std::size_t last = 0;

  [[nodiscard]] bool empty() const { return first == last; }
  [[nodiscard]] bool contains(std::size_t position) const {
    return first <= position && position < last;
  }
};

/// Empty if `queue[position]` may hold the lock. Otherwise it cannot until one of these has left
/// or become a reader, so they are the only ones to watch.
inline Blockers blockers(std::span<const Place> queue, std::size_t position) {
  const Place& own = queue[position];
  // Readers share with readers, and permits with those of the same count.
  for (std::size_t i = position; i-- > 0;) {
    const bool shares = own.permits == 0 ? own.mode == Mode::read && queue[i].mode == Mode::read
                                         : own.permits == queue[i].permits;
    if (!shares) return {i, i + 1};
  }
  const auto permits = static_cast<std::size_t>(own.permits);
  if (permits == 0 || position < permits) return {};
  return {position - permits, position};
}

}  // namespace holdfast::locks
