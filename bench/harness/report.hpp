#pragma once

#include <string>
#include <vector>

#include "harness/measure.hpp"

namespace holdfast::bench {

std::string to_table(const Result& result);
std::string to_json(const std::vector<Result>& results, const Method& method);
/// An SVG with a bar for each target that is a ratio of rates.
std::string to_chart(const std::vector<Result>& results);

}  // namespace holdfast::bench
