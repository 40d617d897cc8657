#include "locks/stores/redis/entry.hpp"

namespace holdfast::locks::redis {

std::optional<Verb> Entry::next() const {
  // A drop does not wait for earlier replies, so that the key's next request cannot overtake it.
  if (dropping) {
    if (drop_in_flight) return std::nullopt;
    return stray_take ? Verb::bury : Verb::drop;
  }
  if (in_flight > 0 || stage == Stage::over) return std::nullopt;
  if (wants_downgrade) return Verb::downgrade;
  if (wants_renewal) return Verb::renew;
  if (wants_look) return stage == Stage::held ? Verb::check : request;
  return std::nullopt;
}

void Entry::sent(Verb verb) {
  ++in_flight;
  wants_look = false;  // every operation looks
  due = core::never;
  drop_in_flight |= drops(verb);
  left_traces |= takes(verb);
}

void Entry::answered(Verb verb) {
  --in_flight;
  if (drops(verb)) drop_in_flight = false;
}

void Entry::unanswered(Verb verb, bool may_have_run) {
  answered(verb);
  wants_look = true;
  stray_take |= may_have_run && takes(verb);
  stray_drop |= may_have_run && drops(verb);
}

bool Entry::unsettled() const {
  return stage < Stage::held || dropping || wants_downgrade || due != core::never;
}

}  // namespace holdfast::locks::redis
