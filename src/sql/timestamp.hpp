// Timestamps as all three databases write them.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include <holdfast/value.hpp>

namespace holdfast::sql {

/// `2024-02-29 23:59:59.000250`, in UTC, with no fraction for a whole second. Throws
/// InvalidArgument outside the years 1 to 9999.
std::string format_timestamp(Timestamp time);

/// Also takes a `T` for the space, and `Z` or an offset such as `+05:30` at the end.
std::optional<Timestamp> parse_timestamp(std::string_view text);

}  // namespace holdfast::sql
