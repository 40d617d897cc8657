#pragma once

namespace holdfast::fanout {

/// Records, for a scope, that a task of the executor `outer` waits for a call on `inner`.
///
/// Executors whose tasks wait for each other in a circle could all run out of slots. The call that
/// closes a circle therefore runs its own tasks without one. The usual circle is a single executor,
/// where the waiting task's own slot stands idle anyway.
class Nesting {
 public:
  /// `outer` is null if the caller is not a task.
  Nesting(const void* outer, const void* inner);
  ~Nesting();
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;

  [[nodiscard]] bool closes_circle() const { return closes_circle_; }

 private:
  [[nodiscard]] bool crosses() const { return outer_ != nullptr && outer_ != inner_; }

  const void* outer_;
  const void* inner_;
  bool closes_circle_;
};

}  // namespace holdfast::fanout
