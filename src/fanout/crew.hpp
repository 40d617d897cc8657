#pragma once

#include <cstddef>
#include <functional>
#include <memory>

namespace holdfast::fanout {

/// Threads that run posted jobs. One is started only when all the others are busy.
class Crew {
 public:
  Crew(const char* name, std::size_t most_threads);
  /// Runs what has been posted, and joins. A job may destroy its own Crew.
  ~Crew();
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;

  /// Starts the first thread if there is none, or throws. Needed once before post().
  void prepare();
  /// The job must not throw.
  void post(std::function<void()> job);

 private:
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace holdfast::fanout
