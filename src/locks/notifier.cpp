#include "locks/notifier.hpp"

#include <algorithm>
#include <deque>
#include <vector>

#include "core/process.hpp"

namespace holdfast::locks {

struct Notifier::State {
  std::mutex mutex;
  std::condition_variable posted;
  std::condition_variable ended;
  std::deque<std::function<void()>> jobs;
  std::size_t unfinished = 0;
  bool stopping = false;
  std::vector<std::thread> threads;
};

Notifier::Notifier(std::size_t most_threads)
    : most_threads_{most_threads}, state_{std::make_shared<State>()} {}

void Notifier::start() {
  const std::scoped_lock lock{state_->mutex};
  if (state_->threads.empty()) add_thread();
}

void Notifier::add_thread() {
  state_->threads.push_back(
      core::start_thread("holdfast-notify", [state = state_] { serve(state); }));
}

void Notifier::post(std::function<void()> job) {
  State& state = *state_;
  std::unique_lock lock{state.mutex};
  if (state.stopping) return lock.unlock(), job();
  state.jobs.push_back(std::move(job));
  try {
    if (std::min(++state.unfinished, most_threads_) > state.threads.size()) add_thread();
  } catch (const std::system_error&) {  // the job stays in the queue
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
  serve(state_);
}

}  // namespace holdfast::locks
