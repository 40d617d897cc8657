// Waiting in line, with a deadline and a stop token.
#pragma once

#include <list>
#include <memory>
#include <mutex>

#include "core/parker.hpp"

namespace holdfast::sql {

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
    core::Parker parker;
    bool admitted = false;
  };

  void fill_places();
  std::shared_ptr<Waiter> admit_first();

  std::mutex mutex_;
  int free_;
  std::list<std::shared_ptr<Waiter>> waiters_;
};

}  // namespace holdfast::sql
