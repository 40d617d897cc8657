#include "harness/sample.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>
#include <sstream>

#include <fmt/core.h>

namespace holdfast::bench {
namespace {

// The middle of a bucket, in seconds.
double middle_of(std::size_t bucket) {
  const std::size_t shift = std::max<std::size_t>(bucket / 32, 1) - 1;
  return std::ldexp(static_cast<double>(bucket - shift * 32) + 0.5, static_cast<int>(shift)) / 1e9;
}

std::uint64_t sum(const auto& counts) {
  return std::accumulate(counts.begin(), counts.end(), std::uint64_t{0});
}

}  // namespace

void Sample::add_latency(std::chrono::nanoseconds latency) {
  const auto value = static_cast<std::uint64_t>(latency.count());
  const auto shift = static_cast<std::size_t>(std::max(58 - std::countl_zero(value), 0));
  ++latencies.at(shift * 32 + (value >> shift));
}

void Sample::note(const std::string& name, double value) {
  double& largest = notes.try_emplace(name, value).first->second;
  largest = std::max(largest, value);
}

void Sample::merge(const Sample& other) {
  seconds = std::max(seconds, other.seconds);
  gave_up += other.gave_up;
  by_thread.insert(by_thread.end(), other.by_thread.begin(), other.by_thread.end());
  std::ranges::transform(latencies, other.latencies, latencies.begin(), std::plus{});
  for (const auto& [name, value] : other.notes) note(name, value);
}

std::uint64_t Sample::operations() const { return sum(by_thread); }

Figures Sample::figures(double units) const {
  Figures all = notes;
  const auto total = static_cast<double>(operations());
  const double mean = total / static_cast<double>(by_thread.size());
  all["rate"] = total * units / seconds;
  all["fairness"] = total > 0 ? static_cast<double>(std::ranges::min(by_thread)) / mean : 0;
  all["gave_up"] = static_cast<double>(gave_up);
  for (const std::uint64_t percent : {50U, 99U}) {
    const std::uint64_t rank = (sum(latencies) * percent + 99) / 100;
    std::size_t bucket = 0;
    for (std::uint64_t seen = latencies[0]; seen < rank;) seen += latencies.at(++bucket);
    if (rank > 0) all[fmt::format("p{}", percent)] = middle_of(bucket);
  }
  return all;
}

std::string Sample::to_words() const {
  std::string words = fmt::format("seconds {} gave_up {}", seconds, gave_up);
  for (const std::uint64_t count : by_thread) words += fmt::format(" thread {}", count);
  for (std::size_t i = 0; i < latencies.size(); ++i) {
    if (latencies[i] > 0) words += fmt::format(" bucket {} {}", i, latencies[i]);
  }
  for (const auto& [name, value] : notes) words += fmt::format(" {} {}", name, value);
  return words;
}

Sample Sample::from_words(const std::string& words) {
  Sample sample;
  std::istringstream in{words};
  for (std::string name; in >> name;) {
    if (name == "seconds") {
      in >> sample.seconds;
    } else if (name == "gave_up") {
      in >> sample.gave_up;
    } else if (name == "thread") {
      in >> sample.by_thread.emplace_back();
    } else if (std::size_t bucket = 0; name == "bucket" && in >> bucket) {
      in >> sample.latencies.at(bucket);
    } else {
      in >> sample.notes[name];
    }
  }
  return sample;
}

}  // namespace holdfast::bench
