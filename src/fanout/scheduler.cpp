#include "fanout/scheduler.hpp"

#include <utility>

namespace holdfast::fanout {

bool Scheduler::Sooner::operator()(const Share* a, const Share* b) const {
  return std::pair{a->held_, a->turn_} < std::pair{b->held_, b->turn_};
}

void Scheduler::want(Share& share, bool wanted) {
  if (share.waiting_ == wanted) return;
  if (wanted) {
    share.turn_ = ++turns_;
    enter(share);
  } else {
    share.node_ = queue_.extract(share.place_);
  }
  share.waiting_ = wanted;
}

void Scheduler::grant(Share& share) {
  want(share, false);
  ++share.held_;
  ++held_;
}

void Scheduler::release(Share& share) {
  if (share.waiting_) share.node_ = queue_.extract(share.place_);
  --share.held_;
  --held_;
  if (share.waiting_) enter(share);
}

void Scheduler::enter(Share& share) {
  share.place_ =
      share.node_ ? queue_.insert(std::move(share.node_)).position : queue_.insert(&share).first;
}

}  // namespace holdfast::fanout
