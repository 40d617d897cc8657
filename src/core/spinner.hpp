#pragma once

#include <algorithm>
#include <chrono>

#include "core/wait.hpp"

namespace holdfast::core {

/// Watches for something that is moments away, which is quicker than sleeping and being woken. It
/// does so only while that pays: where waits are long or the cores are busy, it soon tries just one
/// wait in a thousand. Each thread needs its own.
class Spinner {
 public:
  constexpr explicit Spinner(std::chrono::microseconds budget) : budget_{budget} {}

  /// False if `ready()` has not come true, and the caller should sleep.
  bool until(const auto& ready) {
    if (ready()) return true;
    if (skips_ > 0) {
      --skips_;
      return false;
    }
    for (const TimePoint end = Clock::now() + budget_; Clock::now() < end;) {
      if (!ready()) continue;
      penalty_ = std::max(penalty_ - 1, 0);
      return true;
    }
    skips_ = penalty_ = std::clamp(2 * penalty_, 4, 1024);
    return false;
  }

 private:
  std::chrono::microseconds budget_;
  int penalty_ = 0;
  int skips_ = 0;
};

}  // namespace holdfast::core
