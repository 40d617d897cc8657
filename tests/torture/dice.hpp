#pragma once

#include <chrono>
#include <cstdint>
#include <initializer_list>
#include <thread>

#include "core/wait.hpp"

namespace holdfast::torture {

/// One thread's seeded choices. A seed fixes what is tried, but not how the processes interleave.
class Dice {
 public:
  using Span = std::chrono::microseconds;

  Dice(std::uint64_t seed, int stream) : random_{seed * 1000 + static_cast<unsigned>(stream)} {}

  int below(int limit) { return static_cast<int>(random_() % static_cast<unsigned>(limit)); }
  bool one_in(int count) { return below(count) == 0; }
  Span between(Span least, Span most) {
    return least + Span{below(static_cast<int>((most - least).count()) + 1)};
  }
  void sleep(Span least, Span most) { std::this_thread::sleep_for(between(least, most)); }

  template <class T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[below(static_cast<int>(choices.size()))];
  }

  core::Random& random() { return random_; }

 private:
  core::Random random_;
};

}  // namespace holdfast::torture
