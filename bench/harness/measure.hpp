#pragma once

#include <optional>
#include <string>
#include <vector>

#include "harness/workload.hpp"

namespace holdfast::bench {

/// The times are in seconds.
struct Method {
  int rounds = 5;
  double round = 1;
  double warm_up = 1;
  double jvm_warm_up = 10;
};

struct Standing {
  std::string name;
  std::string missing{};  // why it did not run
  std::vector<Figures> rounds{};
  Figures medians{};  // but `gave_up` is the sum
};

struct Verdict {
  Target target;
  std::string peer{};             // the best of the target's peers
  std::optional<double> value{};  // the figure or the ratio; empty if a peer is missing

  [[nodiscard]] bool met() const {
    return value && (target.more_is_better ? *value >= target.bound : *value <= target.bound);
  }
};

struct Result {
  std::string id;
  std::string title;
  std::string failure{};  // a wrong result or a crash
  std::vector<Standing> standings{};
  std::vector<Verdict> verdicts{};
};

Result measure(const Workload& workload, const Method& method);

}  // namespace holdfast::bench
