#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "harness/workload.hpp"

namespace holdfast::bench {

/// A peer cannot be installed or built here.
struct Missing : std::runtime_error {
  using std::runtime_error::runtime_error;
};

/// The command that runs a language's drivers, which are built on first need. Throws Missing.
std::vector<std::string> runner_command(Language language);

}  // namespace holdfast::bench
