#include "rows/change.hpp"

#include <fmt/core.h>

#include "core/text.hpp"

namespace holdfast::rows {
namespace {

using Type = sql::Column::Type;
using detail::RowAccess;

}  // namespace

Change::Change(const detail::TableState& table, const RowKey& key, Action action,
               StepOptions conditions)
    : table_{table}, action_{action}, conditions_{conditions} {
  if (key.parts.size() != table.key().size()) {
    throw InvalidArgument{fmt::format("table {} has a key of {} columns, not {}; use hf::key(...)",
                                      core::quote(table.name()), table.key().size(),
                                      key.parts.size())};
  }
  // Left to itself, MySQL would match the number 1 with '01' and '1x', and 'x' with 0.
  for (const std::size_t at : table.key()) {
    const Value& given = key.parts[key_.size()];
    std::optional<Value> part = table.column(at).convert(given);
    if (!part || part->is_null()) {
      throw InvalidArgument{fmt::format("table {}: {} is not a value for the key column {}",
                                        core::quote(table.name()), to_string(given),
                                        core::quote(table.column(at).name))};
    }
    key_.push_back(*std::move(part));
  }
  check_fence();
  if (const auto* adjustment = std::get_if<Adjustment>(&action_)) check_adjustment(*adjustment);
  if (runs_user_code() && !*std::get<const RowFunction*>(action_)) {
    throw InvalidArgument{subject() + ": update was given an empty function"};
  }
}

void Change::check_fence() const {
  if (table_.fence() && conditions_.fence.value_or(0) <= 0) {
    throw InvalidArgument{subject() + ": the table is fenced; pass .fence = guard.fence()"};
  }
  if (!table_.fence() && conditions_.fence) {
    throw InvalidArgument{subject() +
                          ": the token would go unchecked; open the table with its .fence column"};
  }
}

void Change::check_adjustment(const Adjustment& adjustment) const {
  const sql::Column& column = table_.column(adjustment.column);
  const bool whole =
      column.type == Type::integer || column.type == Type::decimal || column.type == Type::other;
  if (!whole || table_.reserved(adjustment.column)) {
    throw InvalidArgument{fmt::format(
        "{}: cannot adjust {}; it must hold whole numbers, and not be the key, version or fence",
        subject(), core::quote(column.name))};
  }
  if (adjustment.min && adjustment.max && *adjustment.min > *adjustment.max) {
    throw InvalidArgument{fmt::format("{}: min ({}) is above max ({}); set both", subject(),
                                      *adjustment.min, *adjustment.max)};
  }
}

std::string Change::id() const {
  std::string id;
  for (const Value& part : key_) {
    if (const auto* number = std::get_if<std::int64_t>(&part.data())) {
      const std::uint64_t rank = static_cast<std::uint64_t>(*number) ^ (std::uint64_t{1} << 63);
      id += 'i';
      for (int shift = 56; shift >= 0; shift -= 8) id += static_cast<char>(rank >> shift);
      continue;
    }
    id += static_cast<char>('0' + part.data().index());
    for (const char c : sql::text_of(part)) {
      id += c;
      if (c == '\0') id += '\1';
    }
    id.append(2, '\0');
  }
  return id;
}

std::string Change::subject() const {
  std::string text = "table " + core::quote(table_.name());
  for (std::size_t i = 0; i < key_.size(); ++i) {
    text += fmt::format(", {} = {}", printable(table_.column(table_.key()[i]).name),
                        to_string(key_[i]));
  }
  return text;
}

// Journals outlive programs, so this text must never change.
std::string Change::request() const {
  std::string text = table_.quoted_name();
  for (std::size_t i = 0; i < key_.size(); ++i) {
    text += fmt::format(" {}={}", table_.quoted_column(table_.key()[i]),
                        core::percent_encode(sql::text_of(key_[i])));
  }
  const auto* adjustment = std::get_if<Adjustment>(&action_);
  if (adjustment == nullptr) return "update " + text;
  return fmt::format("adjust {} {} by {}", text, table_.quoted_column(adjustment->column),
                     adjustment->by);
}

bool Change::may_merge() const {
  const auto* adjustment = std::get_if<Adjustment>(&action_);
  return !conditions_.if_version &&
         table_.merges(adjustment != nullptr ? adjustment->column : table_.version());
}

Row Change::read(sql::Session& session, detail::TableState::Lock lock) const {
  std::optional<Row> row = table_.select(session, key_, lock);
  if (!row) throw NotFound{subject() + ": there is no such row; check the key, or insert it first"};
  return *std::move(row);
}

Row Change::apply(const Row& before) const {
  if (const auto at = table_.fence()) {
    if (const std::int64_t stamp = sql::number_of(before.values()[*at]);
        *conditions_.fence < stamp) {
      throw LockLost{
          fmt::format("{}: the fencing token {} is older than the row's {}; take the lock again, "
                      "and fence a row with one lock only",
                      subject(), *conditions_.fence, stamp)};
    }
  }
  const std::int64_t version = checked_version(before);
  Row after = before;
  if (const auto* adjustment = std::get_if<Adjustment>(&action_)) {
    Value& value = RowAccess::values(after)[adjustment->column];
    value = adjusted(*adjustment, value);
  } else if (runs_user_code()) {
    call(*std::get<const RowFunction*>(action_), before, after);
  }
  std::vector<Value>& values = RowAccess::values(after);
  if (!std::holds_alternative<Look>(action_)) values[table_.version()] = version + 1;
  if (const auto at = table_.fence()) values[*at] = *conditions_.fence;
  return after;
}

std::int64_t Change::checked_version(const Row& row) const {
  const Value& value = row.values()[table_.version()];
  const auto* version = std::get_if<std::int64_t>(&value.data());
  if (version == nullptr) {
    const std::string column = printable(table_.quoted_column(table_.version()));
    throw ConfigError{
        fmt::format("{}: its version is {}, not a 64-bit integer; mend NULLs with: UPDATE {} SET "
                    "{} = 0 WHERE {} "
                    "IS NULL",
                    subject(), to_string(value), printable(table_.quoted_name()), column, column)};
  }
  if (conditions_.if_version && *conditions_.if_version != *version) {
    throw Conflict{fmt::format("{}: it is at version {}, not {}; read it again", subject(),
                               *version, *conditions_.if_version)};
  }
  if (*version >= table_.column(table_.version()).max && !std::holds_alternative<Look>(action_)) {
    throw ConfigError{fmt::format(
        "{}: its version, {}, is the largest that the column holds; widen the column or reset it",
        subject(), *version)};
  }
  return *version;
}

void Change::call(const RowFunction& function, const Row& before, Row& after) const {
  function(after);
  if (!RowAccess::same_table(before, after)) {
    throw InvalidArgument{subject() + ": the function replaced or moved its row; use set()"};
  }
  std::vector<Value>& values = RowAccess::values(after);
  for (std::size_t at = 0; at < values.size(); ++at) {
    if (values[at] == before.values()[at]) continue;
    if (std::optional<Value> converted = table_.column(at).convert(values[at])) {
      values[at] = *std::move(converted);
    }
    if (table_.reserved(at) && values[at] != before.values()[at]) {
      throw InvalidArgument{fmt::format("{}: {} is the key, version or fence; leave it as it is",
                                        subject(), core::quote(table_.column(at).name))};
    }
  }
}

std::int64_t Change::adjusted(const Adjustment& adjustment, const Value& value) const {
  const sql::Column& column = table_.column(adjustment.column);
  const std::optional<std::int64_t> now = value.to<std::int64_t>();
  if (!now) {
    throw InvalidArgument{fmt::format("{}: {} is {}, and adjust needs a whole number; use update",
                                      subject(), core::quote(column.name), to_string(value))};
  }
  const std::int64_t least = std::max(column.min, adjustment.min.value_or(column.min));
  const std::int64_t most = std::min(column.max, adjustment.max.value_or(column.max));
  const bool down = adjustment.by < 0;
  std::int64_t sum = 0;
  const bool overflows = __builtin_add_overflow(*now, adjustment.by, &sum);
  if (adjustment.by != 0 && (overflows || (down ? sum < least : sum > most))) {
    throw OutOfBounds{fmt::format("{}: {} is {}, and {:+} would take it {} {}", subject(),
                                  core::quote(column.name), *now, adjustment.by,
                                  down ? "below" : "above", down ? least : most)};
  }
  return sum;
}

}  // namespace holdfast::rows
