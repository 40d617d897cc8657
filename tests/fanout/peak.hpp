#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace holdfast::test {

/// The most visits that have overlapped.
class Peak {
 public:
  void visit(std::chrono::microseconds length) {
    const int now = ++inside_;
    for (int seen = most_; seen < now && !most_.compare_exchange_weak(seen, now);) {
    }
    std::this_thread::sleep_for(length);
    --inside_;
  }

  [[nodiscard]] int most() const { return most_; }

 private:
  std::atomic<int> inside_{0};
  std::atomic<int> most_{0};
};

}  // namespace holdfast::test
