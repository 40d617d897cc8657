// Who is asking for a lock: a thread, or a task inside a fan-out. A worker thread runs many
// tasks, and none of them may re-enter another's lock.
#pragma once

#include <cstdint>

namespace holdfast::core {

struct Owner {
  std::uint64_t id;     // positive, and never used twice in a process
  const Owner* caller;  // the owner that is blocked until this task ends, if any
};

const Owner& current_owner();

/// Makes the thread act as a new owner for a scope. `caller` may be null, and outlives the scope.
class TaskScope {
 public:
  explicit TaskScope(const Owner* caller);
  ~TaskScope();
  TaskScope(const TaskScope&) = delete;
  TaskScope& operator=(const TaskScope&) = delete;

 private:
  Owner owner_;
  const Owner* outer_;
};

}  // namespace holdfast::core
