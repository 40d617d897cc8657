// The text of requests: URLs, methods and headers.
#pragma once

#include <string>
#include <string_view>

#include <holdfast/http.hpp>

namespace holdfast::fanout {

/// Why `url` cannot be requested, or nothing.
std::string_view url_problem(std::string_view url);
/// Throws InvalidArgument.
void check_headers(const Fields& headers);

/// In upper case, and never empty.
std::string method_of(const Request& request);
/// With the query added.
std::string url_of(const Request& request);
/// `scheme://host:port`, in lower case and without a default port.
std::string origin_of(std::string_view url);
bool same_name(std::string_view a, std::string_view b);

}  // namespace holdfast::fanout
