#include "sql/turnstile.hpp"

namespace holdfast::sql {

void Bell::await(std::unique_lock<std::mutex>& lock, const core::Wait& wait) {
  lock.unlock();
  {
    const std::stop_callback on_stop{wait.stop, [this] { ring(); }};
    const auto since_boot = wait.deadline.time_since_epoch();
    const auto seconds = std::chrono::floor<std::chrono::seconds>(since_boot);
    const timespec deadline{seconds.count(), (since_boot - seconds).count()};
    sem_clockwait(&rings_, CLOCK_MONOTONIC, &deadline);
  }
  lock.lock();
}

bool Turnstile::enter(const core::Wait& wait, bool returns) {
  std::unique_lock lock{mutex_};
  if (free_ > 0) {
    --free_;
    return true;
  }
  const auto self = std::make_shared<Waiter>();
  const auto place = waiters_.insert(returns ? waiters_.begin() : waiters_.end(), self);
  while (!self->admitted && !wait.over()) self->bell.await(lock, wait);
  if (!self->admitted) waiters_.erase(place);
  return self->admitted;
}

void Turnstile::leave() {
  std::unique_lock lock{mutex_};
  if (waiters_.empty()) {
    ++free_;
    return;
  }
  const std::shared_ptr<Waiter> next = std::move(waiters_.front());
  waiters_.pop_front();
  next->admitted = true;
  lock.unlock();
  next->bell.ring();
}

}  // namespace holdfast::sql
