#include "locks/notifier.hpp"

#include <algorithm>
#include <deque>
#include <vector>

#include "core/process.hpp"

namespace holdfast::locks {

struct Notifier::State {
  static constexpr std::size_t most_threads = 16;

  std::mutex mutex;
  std::condition_variable posted;
  std::condition_variable ended;
  std::deque<std::function<void()>> jobs;
  std::size_t unfinished = 0;
  bool stopping = false;
  std::vector<std::thread> threads;
};

Notifier::Notifier() : state_{std::make_shared<State>()} {}

void Notifier::post(std::function<void()> job) {
  State& state = *state_;
  const std::scoped_lock lock{state.mutex};
  state.jobs.push_back(std::move(job));
  if (std::min(++state.unfinished, State::most_threads) > state.threads.size()) {
    state.threads.push_back(core::start_thread("holdfast-notify", [s = state_] { serve(s); }));
  }
  state.posted.notify_one();
}

void Notifier::serve(const std::shared_ptr<State>& state) {
  std::unique_lock lock{state->mutex};
  for (;;) {
    state->posted.wait(lock, [&] { return state->stopping || !state->jobs.empty(); });
    if (state->jobs.empty()) return;
    {
      const std::function<void()> job = std::move(state->jobs.front());
      state->jobs.pop_front();
      lock.unlock();
      job();
    }
    lock.lock();
    --state->unfinished;
    state->ended.notify_all();
  }
}

void Notifier::drain(core::TimePoint deadline) {
  State& state = *state_;
  std::unique_lock lock{state.mutex};
  const auto own = static_cast<std::size_t>(
      std::ranges::count(state.threads, std::this_thread::get_id(), &std::thread::get_id));
  state.ended.wait_until(lock, deadline, [&] { return state.unfinished == own; });
}

void Notifier::stop() {
  std::unique_lock lock{state_->mutex};
  state_->stopping = true;
  state_->posted.notify_all();
  std::vector<std::thread> threads = std::move(state_->threads);
  lock.unlock();
  for (std::thread& thread : threads) {
    thread.get_id() == std::this_thread::get_id() ? thread.detach() : thread.join();
  }
}

}  // namespace holdfast::locks
