#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

namespace holdfast::bench {

/// By name: `rate` (a second), `p50` and `p99` (seconds), `fairness`, `gave_up`, and notes.
using Figures = std::map<std::string, double>;

/// What some threads did in one round. Samples of threads and of processes merge alike.
struct Sample {
  void add_latency(std::chrono::nanoseconds latency);
  void note(const std::string& name, double value);
  void merge(const Sample& other);

  [[nodiscard]] std::uint64_t operations() const;
  /// `units` is what one operation adds to the rate.
  [[nodiscard]] Figures figures(double units) const;

  /// The words of a `done` line; see README.md.
  [[nodiscard]] std::string to_words() const;
  static Sample from_words(const std::string& words);

  double seconds = 0;
  std::uint64_t gave_up = 0;
  std::vector<std::uint64_t> by_thread;
  std::array<std::uint64_t, 2048> latencies{};  // 32 buckets for each power of two
  Figures notes;
};

}  // namespace holdfast::bench
