// Waiting in line, with a deadline and a stop token.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include <semaphore.h>

#include "core/wait.hpp"

namespace holdfast::sql {

/// Wakes one thread. Unlike a condition variable it is rung with no mutex held, so the woken thread
/// never runs straight into its waker's lock.
class Bell {
 public:
  Bell() { sem_init(&rings_, 0, 0); }
  ~Bell() { sem_destroy(&rings_); }
  Bell(const Bell&) = delete;
  Bell& operator=(const Bell&) = delete;

  void ring() { sem_post(&rings_); }
  /// Releases `lock` until a ring or the end of `wait`. It may also return early.
  void await(std::unique_lock<std::mutex>& lock, const core::Wait& wait);

 private:
  sem_t rings_{};
};

/// A semaphore that serves in order of arrival, so that no caller times out while others cycle.
class Turnstile {
 public:
  explicit Turnstile(int places) : free_{places} {}

  /// False if `wait` ended first. One who `returns` to finish a job goes to the front.
  [[nodiscard]] bool enter(const core::Wait& wait, bool returns = false);
  void leave();
  /// Leaves, but wakes nobody, which saves two thread switches if the caller returns at once. If it
  /// does not, a waiter soon finds the place.
  void step_out();
  /// For a caller that stepped out, and will not return after all.
  void pass_on();

 private:
  struct Waiter {
    Bell bell;
    bool admitted = false;
  };

  void fill_places();
  std::shared_ptr<Waiter> admit_first();

  std::mutex mutex_;
  int free_;
  std::list<std::shared_ptr<Waiter>> waiters_;
};

}  // namespace holdfast::sql
