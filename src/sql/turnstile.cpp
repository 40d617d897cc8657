#include "sql/turnstile.hpp"

#include <algorithm>

namespace holdfast::sql {
namespace {

// How often a waiter looks for a place that was left without a word.
constexpr std::chrono::milliseconds first_look{10};
constexpr std::chrono::milliseconds slowest_look{160};

}  // namespace

bool Turnstile::enter(const core::Wait& wait, bool returns) {
  std::unique_lock lock{mutex_};
  if (free_ > 0 && (returns || waiters_.empty())) {
    --free_;
    return true;
  }
  const auto self = std::make_shared<Waiter>();
  const auto place = waiters_.insert(returns ? waiters_.begin() : waiters_.end(), self);
  for (auto pause = first_look; !self->admitted && !wait.over();
       pause = std::min(2 * pause, slowest_look)) {
    self->parker.sleep(lock, {std::min(wait.deadline, core::Clock::now() + pause), wait.stop});
    fill_places();
  }
  if (!self->admitted) waiters_.erase(place);
  return self->admitted;
}

void Turnstile::leave() {
  std::unique_lock lock{mutex_};
  if (waiters_.empty()) {
    ++free_;
    return;
  }
  const std::shared_ptr<Waiter> next = admit_first();
  lock.unlock();
  next->parker.wake();
}

void Turnstile::step_out() {
  const std::scoped_lock lock{mutex_};
  ++free_;
}

void Turnstile::pass_on() {
  const std::scoped_lock lock{mutex_};
  fill_places();
}

void Turnstile::fill_places() {
  for (; free_ > 0 && !waiters_.empty(); --free_) admit_first()->parker.wake();
}

std::shared_ptr<Turnstile::Waiter> Turnstile::admit_first() {
  std::shared_ptr<Waiter> first = std::move(waiters_.front());
  waiters_.pop_front();
  first->admitted = true;
  return first;
}

}  // namespace holdfast::sql
