#include "sql/scanner.hpp"

#include <algorithm>

#include "core/text.hpp"

namespace holdfast::sql {
namespace {

// Each `..._length` function measures the piece that `text` starts with. One that is never closed
// runs to the end, and the server reports it.

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_letter(char c) {
  return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_' ||
         static_cast<unsigned char>(c) >= 0x80;
}

bool is_word_part(char c) { return is_letter(c) || is_digit(c) || c == '$'; }

std::size_t word_length(std::string_view text) {
  return static_cast<std::size_t>(std::ranges::find_if_not(text, is_word_part) - text.begin());
}

std::size_t quoted_length(std::string_view text, bool backslash_escapes) {
  for (std::size_t i = 1; i < text.size(); ++i) {
    const bool closes = text[i] == text.front();
    const bool doubled = closes && i + 1 < text.size() && text[i + 1] == text.front();
    if (closes && !doubled) return i + 1;
    if (doubled || (backslash_escapes && text[i] == '\\')) ++i;
  }
  return text.size();
}

// Zero if `text` starts with no comment.
std::size_t comment_length(std::string_view text) {
  if (text.starts_with("--")) return std::min(text.find_first_of("\r\n"), text.size());
  if (!text.starts_with("/*")) return 0;
  std::size_t depth = 0;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const std::string_view pair = text.substr(i, 2);
    if (pair != "/*" && pair != "*/") continue;
    depth = pair == "/*" ? depth + 1 : depth - 1;
    if (depth == 0) return i + 2;
    ++i;
  }
  return text.size();
}

// $tag$...$tag$, or else a lone `$`.
std::size_t dollar_length(std::string_view text) {
  std::size_t end = 1;
  while (end < text.size() && (is_letter(text[end]) || (end > 1 && is_digit(text[end])))) ++end;
  if (end == text.size() || text[end] != '$') return 1;
  const std::string_view tag = text.substr(0, end + 1);
  const std::size_t close = text.find(tag, tag.size());
  return close == std::string_view::npos ? text.size() : close + tag.size();
}

std::size_t piece_length(std::string_view text) {
  if (const std::size_t comment = comment_length(text)) return comment;
  if (text.front() == '\'' || text.front() == '"') return quoted_length(text, false);
  if (text.front() == '$') return dollar_length(text);
  if (text.starts_with("E'") || text.starts_with("e'")) {
    return 1 + quoted_length(text.substr(1), true);
  }
  return is_letter(text.front()) ? word_length(text) : 1;
}

}  // namespace

Numbered number_placeholders(std::string_view sql) {
  Numbered result;
  result.sql.reserve(sql.size() + 16);
  while (!sql.empty()) {
    const std::size_t length = sql.starts_with("??") ? 2 : piece_length(sql);
    const std::string_view piece = sql.substr(0, length);
    sql.remove_prefix(length);
    if (piece != "?") {
      result.sql += piece == "??" ? "?" : piece;
      continue;
    }
    // Without the spaces, `LIMIT?` would become one word, and `?1` another number.
    if (!result.sql.empty() && is_word_part(result.sql.back())) result.sql += ' ';
    result.sql += '$';
    result.sql += std::to_string(++result.placeholders);
    if (!sql.empty() && is_word_part(sql.front())) result.sql += ' ';
  }
  return result;
}

std::string first_word(std::string_view sql, int skipped) {
  while (!sql.empty() && (!is_letter(sql.front()) || skipped-- > 0)) {
    // MySQL's comment. No other dialect has a `#` this early.
    sql.remove_prefix(sql.front() == '#' ? std::min(sql.find('\n'), sql.size())
                                         : piece_length(sql));
  }
  return core::lower_case(sql.substr(0, word_length(sql)));
}

}  // namespace holdfast::sql
