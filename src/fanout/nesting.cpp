#include "fanout/nesting.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <utility>
#include <vector>

namespace holdfast::fanout {
namespace {

struct Waits {
  std::mutex mutex;
  std::map<std::pair<const void*, const void*>, int> counts;

  [[nodiscard]] bool lead(const void* from, const void* to) const {
    std::vector<const void*> reached{from};
    const auto is_reached = [&](const void* one) { return std::ranges::count(reached, one) > 0; };
    for (std::size_t i = 0; i < reached.size(); ++i) {
      for (const auto& [wait, count] : counts) {
        if (wait.first == reached[i] && !is_reached(wait.second)) reached.push_back(wait.second);
      }
    }
    return is_reached(to);
  }
};

Waits& waits() {
  static auto* const all = new Waits;  // never destroyed, since calls may run during exit
  return *all;
}

}  // namespace

Nesting::Nesting(const void* outer, const void* inner)
    : outer_{outer}, inner_{inner}, closes_circle_{outer == inner} {
  if (!crosses()) return;
  const std::scoped_lock lock{waits().mutex};
  closes_circle_ = waits().lead(inner, outer);
  ++waits().counts[{outer, inner}];
}

Nesting::~Nesting() {
  if (!crosses()) return;
  const std::scoped_lock lock{waits().mutex};
  if (--waits().counts[{outer_, inner_}] == 0) waits().counts.erase({outer_, inner_});
}

}  // namespace holdfast::fanout
