#include "fanout/crew.hpp"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "core/process.hpp"

namespace holdfast::fanout {

struct Crew::State : std::enable_shared_from_this<State> {
  State(const char* thread_name, std::size_t most) : name{thread_name}, most_threads{most} {}

  void hire() {
    threads.reserve(threads.size() + 1);
    threads.push_back(core::start_thread(name, [self = shared_from_this()] { self->work(); }));
    rousing = true;
  }

  // One thread is roused at a time and rouses the next, so short jobs never wake a crowd.
  void rouse() {
    if (rousing || jobs.empty()) return;
    if (idle > 0) {
      rousing = true;
      posted.notify_one();
    } else if (threads.size() < most_threads && !closing) {
      try {
        hire();
      } catch (const std::system_error&) {
        // The system has no thread to spare, so the job waits for one that is busy.
      }
    }
  }

  void work() {
    std::unique_lock lock{mutex};
    for (;;) {
      rousing = false;
      while (!jobs.empty()) {
        std::function<void()> job = std::move(jobs.front());
        jobs.pop_front();
        rouse();
        lock.unlock();
        job();
        job = nullptr;
        lock.lock();
      }
      if (closing) return;
      ++idle;
      posted.wait(lock);
      --idle;
    }
  }

  const char* name;
  std::size_t most_threads;
  std::mutex mutex;
  std::condition_variable posted;
  std::deque<std::function<void()>> jobs;
  std::vector<std::thread> threads;
  int idle = 0;
  bool rousing = false;
  bool closing = false;
};

Crew::Crew(const char* name, std::size_t most_threads)
    : state_{std::make_shared<State>(name, most_threads)} {}

Crew::~Crew() {
  {
    const std::scoped_lock lock{state_->mutex};
    state_->closing = true;
  }
  state_->posted.notify_all();
  for (std::thread& thread : state_->threads) {
    if (thread.get_id() == std::this_thread::get_id()) {
      thread.detach();
    } else {
      thread.join();
    }
  }
}

void Crew::prepare() {
  const std::scoped_lock lock{state_->mutex};
  if (state_->threads.empty()) state_->hire();
}

void Crew::post(std::function<void()> job) {
  const std::scoped_lock lock{state_->mutex};
  state_->jobs.push_back(std::move(job));
  state_->rouse();
}

}  // namespace holdfast::fanout
