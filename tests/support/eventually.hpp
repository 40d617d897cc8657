#pragma once

#include <chrono>
#include <thread>

namespace holdfast::test {

/// Long enough for a loaded machine under a sanitizer. Only a failing test waits this long.
inline constexpr std::chrono::seconds patience{30};

/// Polls until `condition()` holds. False if it has not by `limit`.
template <class Condition>
[[nodiscard]] bool eventually(Condition&& condition, std::chrono::nanoseconds limit = patience) {
  const auto deadline = std::chrono::steady_clock::now() + limit;
  while (!condition()) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds{3});
  }
  return true;
}

}  // namespace holdfast::test
