#include "cli/lock_store.hpp"

#include <fmt/core.h>

#include <holdfast/text.hpp>

namespace holdfast::cli {
namespace {

std::string describe(const LockInfo& holder) {
  std::string name = holder.label.empty() ? "another client" : printable(holder.label);
  if (!holder.pid) return name;
  return fmt::format("{} (pid {} on {}, for {})", name, *holder.pid, printable(holder.host),
                     age(holder));
}

}  // namespace

LockConfig configuration(const StoreArguments& where) {
  if (where.store && where.store->empty()) {
    throw ConfigError{"--store is empty; give it a URL, or leave it out"};
  }
  LockConfig config =
      where.config ? LockConfig::from_file(*where.config) : LockConfig::from_environment();
  config.store = where.store.value_or(config.store);
  return config;
}

std::string pool_name(const StoreArguments& where) { return where.pool.value_or("lock"); }

std::string lock_name(const Pool& pool, const std::string& key) {
  return fmt::format("lock '{}' in pool {}", printable(key), pool.name());
}

std::string holders_of(const Pool& pool, const std::string& key) {
  constexpr int most_named = 3;
  std::string text;
  int count = 0;
  for (const LockInfo& info : pool.list(key)) {
    if (info.state != LockInfo::State::held) continue;
    if (++count <= most_named) text += (text.empty() ? "" : ", ") + describe(info);
  }
  return count > most_named ? fmt::format("{} and {} more", text, count - most_named) : text;
}

std::string age(const LockInfo& info) {
  if (!info.since) return "";
  return to_string(floor<std::chrono::seconds>(std::chrono::system_clock::now() - *info.since));
}

}  // namespace holdfast::cli
