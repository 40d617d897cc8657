#pragma once

#include <chrono>
#include <ctime>

#include <semaphore.h>

#include "core/wait.hpp"

namespace holdfast::locks {

/// Where one thread sleeps. Unlike a condition variable it can be woken after the mutex has been
/// let go, so the sleeper does not wake only to block again. (GCC 12's std::binary_semaphore loses
/// wake-ups.)
class Parker {
 public:
  Parker() { sem_init(&semaphore_, 0, 0); }
  ~Parker() { sem_destroy(&semaphore_); }
  Parker(const Parker&) = delete;
  Parker& operator=(const Parker&) = delete;

  void wake() { sem_post(&semaphore_); }

  /// May return early.
  void sleep_until(core::TimePoint deadline) {
    const std::chrono::nanoseconds time = deadline.time_since_epoch();
    const timespec end{time.count() / 1'000'000'000, time.count() % 1'000'000'000};
    sem_clockwait(&semaphore_, CLOCK_MONOTONIC, &end);
  }

 private:
  sem_t semaphore_{};
};

}  // namespace holdfast::locks
