#include "sql/timestamp.hpp"

#include <algorithm>

#include <fmt/core.h>

#include <holdfast/errors.hpp>

#include "core/text.hpp"

namespace holdfast::sql {
namespace {

namespace chrono = std::chrono;

// `HH`, `HH:MM` or `HH:MM:SS`.
std::optional<chrono::seconds> parse_clock(std::string_view text) {
  chrono::seconds total{0};
  unsigned unit = 3600;
  for (const std::string_view part : core::split(text, ':')) {
    const unsigned number = core::parse_number<unsigned>(part).value_or(60);
    if (part.size() != 2 || unit == 0 || number >= (unit == 3600 ? 24 : 60)) return std::nullopt;
    total += chrono::seconds{number * unit};
    unit /= 60;
  }
  return total;
}

std::optional<chrono::seconds> parse_offset(std::string_view text) {
  if (text.empty() || text == "Z") return chrono::seconds{0};
  const std::optional<chrono::seconds> length = parse_clock(text.substr(1));
  if (!length || text.front() == 'Z') return std::nullopt;
  return text.front() == '-' ? -*length : *length;
}

}  // namespace

std::string format_timestamp(Timestamp time) {
  if (time < chrono::sys_days{chrono::year{1} / 1 / 1} ||
      time >= chrono::sys_days{chrono::year{10000} / 1 / 1}) {
    throw InvalidArgument{"a timestamp must lie in the years 1 to 9999"};
  }
  const auto day = chrono::floor<chrono::days>(time);
  const chrono::year_month_day date{day};
  const chrono::hh_mm_ss clock{time - day};
  std::string text =
      fmt::format("{:04}-{:02}-{:02} {:02}:{:02}:{:02}", static_cast<int>(date.year()),
                  static_cast<unsigned>(date.month()), static_cast<unsigned>(date.day()),
                  clock.hours().count(), clock.minutes().count(), clock.seconds().count());
  if (const auto micros = clock.subseconds().count()) text += fmt::format(".{:06}", micros);
  return text;
}

std::optional<Timestamp> parse_timestamp(std::string_view text) {
  if (text.size() < 19 || text[4] != '-' || text[7] != '-' ||
      (text[10] != ' ' && text[10] != 'T')) {
    return std::nullopt;
  }
  const auto field = [&](std::size_t start, std::size_t size) {
    return core::parse_number<std::uint16_t>(text.substr(start, size)).value_or(0);
  };
  const auto date = chrono::year{field(0, 4)} / int{field(5, 2)} / int{field(8, 2)};
  const std::size_t zone = std::min(text.find_first_of("Z+-", 11), text.size());
  const auto [clock_text, fraction] = core::split_once(text.substr(11, zone - 11), '.');
  std::string digits{fraction};
  digits.resize(6, '0');

  const auto clock = parse_clock(clock_text);
  const auto micros = core::parse_number<unsigned>(digits);
  const auto offset = parse_offset(text.substr(zone));
  if (!date.ok() || date.year() < chrono::year{1} || !clock || !micros || !offset ||
      fraction.find_first_not_of("0123456789") != std::string_view::npos) {
    return std::nullopt;
  }
  return chrono::sys_days{date} + *clock + chrono::microseconds{*micros} - *offset;
}

}  // namespace holdfast::sql
