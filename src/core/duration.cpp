#include <algorithm>
#include <array>
#include <span>

#include <fmt/core.h>

#include <holdfast/duration.hpp>
#include <holdfast/errors.hpp>

#include "core/text.hpp"

namespace holdfast {
namespace {

struct Unit {
  std::string_view name;
  double nanoseconds;
};

// Largest first: the order in which they may be written.
constexpr std::array<Unit, 7> units{
    {{"d", 86400e9}, {"h", 3600e9}, {"m", 60e9}, {"s", 1e9}, {"ms", 1e6}, {"us", 1e3}, {"ns", 1}}};

std::string_view take_while(std::string_view& text, std::string_view alphabet) {
  const std::string_view taken = text.substr(0, text.find_first_not_of(alphabet));
  text = core::trim(text.substr(taken.size()));
  return taken;
}

// Adds up `1h30m`. Empty if the text is anything else.
std::optional<long double> sum_of_parts(std::string_view text, std::span<const Unit> allowed) {
  long double total = 0;
  while (!text.empty()) {
    const auto count = core::parse_number<double>(take_while(text, "0123456789."));
    const auto unit = std::ranges::find(allowed, take_while(text, "dhmsun"), &Unit::name);
    if (!count || unit == allowed.end()) return std::nullopt;
    total += static_cast<long double>(*count) * unit->nanoseconds;
    allowed = {unit + 1, allowed.end()};
  }
  return total;
}

std::optional<long double> nanoseconds_in(std::string_view text) {
  if (text.find_first_of("0123456789") == std::string_view::npos) return std::nullopt;
  if (text.find_first_not_of("0123456789.") == std::string_view::npos) {
    return sum_of_parts(std::string{text} + 's', units);
  }
  if (!text.starts_with('p')) return sum_of_parts(text, units);

  // ISO 8601, where an `m` before the `t` would mean months.
  const auto [date, time] = core::split_once(text.substr(1), 't');
  const auto days = sum_of_parts(date, std::span{units}.first(1));
  const auto rest = sum_of_parts(time, std::span{units}.subspan(1, 3));
  return days && rest ? std::optional{*days + *rest} : std::nullopt;
}

}  // namespace

Duration parse_duration(std::string_view text) {
  const std::string lowered = core::lower_case(core::trim(text));
  if (lowered == "forever") return forever;
  const auto nanoseconds = nanoseconds_in(lowered);
  if (!nanoseconds) {
    throw InvalidArgument{fmt::format(
        "{} is not a duration; write it like 250ms, 30s, 10m, 1h30m or PT30S", core::quote(text))};
  }
  return std::chrono::duration<long double, std::nano>{*nanoseconds + 0.5L};
}

std::string to_string(Duration duration) {
  using namespace std::chrono_literals;
  if (duration == forever) return "forever";
  const auto length = std::chrono::floor<std::chrono::microseconds>(duration.chrono());
  if (length == 0s) return "0s";
  if (length < 1s) return fmt::format("{}ms", static_cast<double>(length.count()) / 1e3);

  std::string text;
  if (length >= 1h) text += fmt::format("{}h", length / 1h);
  if (length % 1h >= 1min) text += fmt::format("{}m", length % 1h / 1min);
  if (const auto rest = length % 1min; rest >= 1ms) {
    text += fmt::format("{}s", static_cast<double>(rest.count()) / 1e6);
  } else if (rest > 0s) {
    text += fmt::format("{}us", rest.count());
  }
  return text;
}

}  // namespace holdfast
