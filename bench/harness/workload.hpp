// A workload is one job, done by several contenders in turn, with targets for holdfast's figures.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "harness/driver.hpp"

namespace holdfast::bench {

enum class Language { cpp, java, go };

struct Contender {
  std::string name;
  Language language;
  std::string driver;     // a registered name, or a class in the Java package holdfast.bench
  Arguments arguments{};  // they override the stage's and the workload's
};

/// A bound on a figure of the first contender, or on its ratio to the best of some peers.
struct Target {
  using Names = std::vector<std::string>;

  /// A rate of at least `factor` times the best of `peers`, or of all the others.
  static Target times(double factor, Names peers = {}) {
    return {"rate", true, factor, true, std::move(peers)};
  }
  /// A figure such as `p99` that is no higher than the lowest of `peers`, or of all the others.
  static Target lower(std::string figure, Names peers = {}) {
    return {std::move(figure), false, 1, true, std::move(peers)};
  }
  static Target at_least(std::string figure, double bound) {
    return {std::move(figure), true, bound, false};
  }
  static Target at_most(std::string figure, double bound) {
    return {std::move(figure), false, bound, false};
  }

  std::string figure;
  bool more_is_better;
  double bound;
  bool relative;
  Names peers{};
};

/// What a workload has set up.
struct Stage {
  Arguments arguments{};            // such as a server's URL
  std::shared_ptr<void> servers{};  // kept until the workload ends
  /// Called after each round and warm-up, with the operations that it completed. It throws if the
  /// result is wrong.
  std::function<void(const Contender&, std::uint64_t operations)> check{};
};

struct Workload {
  std::string id;  // `S1` on the command line also selects `S1-mariadb`
  std::string title;
  int processes = 1;
  int threads = 1;  // in each process
  Arguments arguments{};
  std::function<Stage()> stage{};
  std::vector<Contender> contenders{};  // holdfast first
  std::vector<Target> targets{};
  double units = 1;     // what an operation adds to the rate, such as its 19 calls
  int timed_every = 1;  // more, where reading the clock would outweigh the operation
  bool once = false;    // one operation on each thread, with no warm-up: for checks of scale
  bool slow = false;    // it takes minutes, and runs only when it is named
};

/// Registers workloads when it is constructed, at namespace scope.
struct Workloads {
  Workloads(std::vector<Workload> workloads);

  static std::vector<Workload>& all();
};

}  // namespace holdfast::bench
