// What a zk:// URL says.
#pragma once

#include <chrono>
#include <string>

#include <holdfast/duration.hpp>

#include "core/url.hpp"

namespace holdfast::locks::zk {

struct Settings {
  /// Throws ConfigError.
  static Settings read(const core::Url& url, Duration lease);

  std::string display;  // for messages
  std::string hosts;    // as the C client takes them
  bool several_hosts = false;
  std::string base{};
  std::string login{};
  std::chrono::milliseconds timeout{};  // the session timeout to ask for
};

}  // namespace holdfast::locks::zk
