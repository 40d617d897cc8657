#include "core/wait.hpp"

#include <algorithm>

namespace holdfast::core {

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
