#include "core/wait.hpp"

#include <algorithm>
#include <climits>

namespace holdfast::core {

int poll_timeout(TimePoint deadline) {
  if (deadline == never) return -1;
  const auto left = std::chrono::ceil<std::chrono::milliseconds>(deadline - Clock::now());
  return static_cast<int>(std::clamp<std::int64_t>(left.count(), 0, INT_MAX));
}

bool Wait::sleep(Duration length) const {
  std::mutex mutex;
  std::condition_variable_any nobody;
  std::unique_lock lock{mutex};
  const Wait pause{std::min(deadline, after(Clock::now(), length)), stop};
  pause.until(nobody, lock, [] { return false; });
  return !over();
}

Random& thread_random() {
  thread_local Random random{std::random_device{}()};
  return random;
}

Duration Backoff::next(Random& random) {
  std::uniform_int_distribution<std::chrono::nanoseconds::rep> pause{0, ceiling_.count()};
  ceiling_ = ceiling_ > longest_ / 2 ? longest_ : ceiling_ * 2;
  return std::chrono::nanoseconds{pause(random)};
}

}  // namespace holdfast::core
