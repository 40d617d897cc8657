#pragma once

#include <csignal>

#include <holdfast/locks.hpp>

#include "cli/watchdog.hpp"

namespace holdfast::cli {

/// holdfast's part while the lock is held: it passes on signals, renewals and the loss of the lock.
class Supervisor {
 public:
  Supervisor(const Watchdog& watchdog, const Guard& guard);
  ~Supervisor();
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;

  /// Starts the job, and waits until it is over. The watchdog keeps a copy of `presence`.
  Report run(Clock::duration longest_grace, int presence);
  /// Waits until `end`, unless a signal asks holdfast to stop or the lock is lost.
  void linger(Clock::time_point end);

  /// True if Ctrl-C was pressed.
  [[nodiscard]] bool interrupted() const { return interrupted_; }

 private:
  struct Ring {
    int bell;
    void operator()() const;
  };

  bool wait(int descriptor, Clock::time_point until);
  void take_signals();

  const Watchdog& watchdog_;
  const Guard& guard_;
  int signals_;
  int bell_;
  std::optional<std::stop_callback<Ring>> on_loss_;
  int stop_signal_ = 0;
  bool interrupted_ = false;
};

}  // namespace holdfast::cli
