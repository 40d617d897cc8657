#include "core/owner.hpp"

#include <atomic>
#include <utility>

namespace holdfast::core {
namespace {

thread_local const Owner* current = nullptr;

// Threads take ids in blocks, so that starting a task touches no shared memory.
std::uint64_t new_id() {
  constexpr std::uint64_t block = 1 << 16;
  static std::atomic<std::uint64_t> next_block{block};
  thread_local std::uint64_t next = 0;
  if (next % block == 0) next = next_block.fetch_add(block, std::memory_order_relaxed);
  return next++;
}

}  // namespace

const Owner& current_owner() {
  if (current == nullptr) {
    thread_local const Owner thread{new_id(), nullptr};
    current = &thread;
  }
  return *current;
}

TaskScope::TaskScope(const Owner* caller)
    : owner_{new_id(), caller}, outer_{std::exchange(current, &owner_)} {}

TaskScope::~TaskScope() { current = outer_; }

}  // namespace holdfast::core
