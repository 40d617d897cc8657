// The little that holdfast reads of a user's SQL. Both functions are pure and take any bytes.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>

namespace holdfast::sql {

struct Numbered {
  std::string sql;
  std::size_t placeholders = 0;
};

/// Writes each `?` as PostgreSQL's `$1`, `$2`..., and `??` as the operator `?`. Strings, quoted
/// names and comments stay as they are. SQLite and MySQL read `?` themselves.
Numbered number_placeholders(std::string_view sql);

/// The statement's first word after any comments and `skipped` words, in lower case. Empty if there
/// is none.
std::string first_word(std::string_view sql, int skipped = 0);

}  // namespace holdfast::sql
