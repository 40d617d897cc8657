#include "cli/fanout_output.hpp"

#include <algorithm>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

#include <holdfast/locks/key.hpp>
#include <holdfast/text.hpp>

namespace holdfast::cli {
namespace {

using Json = nlohmann::json;

// JSON lets DEL and the C1 controls stand in a string, but a terminal may obey them.
std::string escape_controls(std::string_view json) {
  std::string safe;
  safe.reserve(json.size());
  for (const char c : json) {
    const auto byte = static_cast<unsigned char>(c);
    const bool is_c1 = byte >= 0x80 && byte < 0xa0 && safe.ends_with('\xc2');
    if (is_c1) safe.pop_back();
    if (is_c1 || byte == 0x7f) {
      safe += fmt::format("\\u{:04x}", byte);
    } else {
      safe += c;
    }
  }
  return safe;
}

std::string json_text(const std::string& text) {
  return Json(text).dump(-1, ' ', false, Json::error_handler_t::replace);
}

std::string base64(std::string_view bytes) {
  std::string text = base64url(bytes);
  std::ranges::replace(text, '-', '+');
  std::ranges::replace(text, '_', '/');
  text.append((4 - text.size() % 4) % 4, '=');
  return text;
}

std::string body_member(const std::string& body) {
  try {
    return R"(,"body":)" + Json(body).dump();
  } catch (const Json::type_error&) {
    return R"(,"body_base64":")" + base64(body) + '"';
  }
}

// Unlike display_url(), this keeps all that tells one line from another.
std::string without_password(std::string url) {
  const std::size_t slashes = url.find("://");
  const std::size_t start = slashes == std::string::npos ? 0 : slashes + 3;
  const std::size_t colon = url.find(':', start);
  const std::size_t end = url.find_first_of("/?#", start);
  if (colon >= end || url[start] == '[') return url;
  // What follows the colon is a port, or else a password that may hold an unescaped `/`.
  const bool is_port = url.find_first_not_of("0123456789", colon + 1) == end;
  const std::size_t at = url.rfind('@', url.find('@', colon) < end ? end : std::string::npos);
  if (is_port || at == std::string::npos || at < colon) return url;
  return url.replace(colon + 1, at - colon - 1, "***");
}

}  // namespace

std::string json_line(const std::string& url, ItemState state, const Response* response,
                      const std::string& error) {
  std::string line = fmt::format(R"({{"url":{},"outcome":"{}","status":{})",
                                 json_text(without_password(url)), to_string(state),
                                 response != nullptr ? std::to_string(response->status) : "null");
  if (response != nullptr) line += body_member(response->body);
  if (!error.empty()) line += R"(,"error":)" + json_text(error);
  return escape_controls(line += "}\n");
}

// The text is kept, because parsing and printing would round long numbers.
std::string array_elements(const Response& response) {
  constexpr std::string_view space = " \t\r\n";
  std::string_view body = response.body;
  if (body.starts_with("\xEF\xBB\xBF")) body.remove_prefix(3);
  const std::size_t open = body.find_first_not_of(space);
  if (body.find('\0') != std::string_view::npos || !Json::accept(body) || body[open] != '[') {
    throw Error{fmt::format("the body from {} is not a JSON array, which --merge needs",
                            display_url(response.url))};
  }
  const std::size_t first = body.find_first_not_of(space, open + 1);
  const std::size_t last = body.find_last_not_of(space, body.rfind(']') - 1);
  return last == open ? "" : escape_controls(body.substr(first, last + 1 - first));
}

}  // namespace holdfast::cli
