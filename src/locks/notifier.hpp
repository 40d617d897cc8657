#pragma once

#include <functional>
#include <memory>

#include "core/wait.hpp"

namespace holdfast::locks {

/// Runs the user code that hears of a loss, away from the threads that renew. It starts another
/// thread when all are busy, so that one slow callback does not keep other holders uninformed.
class Notifier {
 public:
  explicit Notifier(std::size_t most_threads);

  /// Makes sure of one thread. Throws std::system_error.
  void start();
  /// If no thread can be started, the job waits for one that runs, or for stop().
  void post(std::function<void()> job);
  /// Waits until every job but the caller's own has ended.
  void drain(core::TimePoint deadline);
  /// Runs what is left, and joins. May be called from a job. Later jobs run as they are posted.
  void stop();

 private:
  struct State;
  void add_thread();
  static void serve(const std::shared_ptr<State>& state);

  std::size_t most_threads_;
  std::shared_ptr<State> state_;
};

}  // namespace holdfast::locks
