// What `holdfast fanout` writes: JSON Lines, or the elements of one merged array.
#pragma once

#include <string>

#include <holdfast/http.hpp>

namespace holdfast::cli {

/// One call's line, with its line break. `response` may be null.
std::string json_line(const std::string& url, ItemState state, const Response* response,
                      const std::string& error);

/// The elements of a body that is a JSON array, as the server wrote them. Throws Error otherwise.
std::string array_elements(const Response& response);

}  // namespace holdfast::cli
