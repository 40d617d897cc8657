#include "locks/stores/redis/defences.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/text.hpp"

namespace holdfast::locks::redis {
namespace {

using namespace std::chrono_literals;
using core::Clock;
using core::TimePoint;

// A restarted cluster node answers CLUSTERDOWN for 2 s. Holders need the usual 3 s after that.
constexpr auto ample_cluster_grace = 5s;

std::string_view info_field(std::string_view info, std::string_view name) {
  const std::string start = fmt::format("\n{}:", name);
  const std::size_t at = info.find(start);
  if (at == std::string_view::npos) return {};
  return core::split_once(info.substr(at + start.size()), '\r').first;
}

std::int64_t info_number(std::string_view info, std::string_view name) {
  return core::parse_number<std::int64_t>(info_field(info, name)).value_or(0);
}

// The server subtracts whole seconds of its clock, so its own figure runs up to 1 s ahead.
std::chrono::microseconds least_uptime(std::string_view info) {
  const std::chrono::seconds reported{info_number(info, "uptime_in_seconds")};
  const std::chrono::microseconds fraction{info_number(info, "server_time_usec") % 1'000'000};
  return std::max(reported - 1s + fraction, 0us);
}

int online_replicas(std::string_view info) {
  const auto online = [](std::string_view line) {
    return line.find(",state=online") != std::string_view::npos;
  };
  return static_cast<int>(std::ranges::count_if(core::split(info, '\n'), online));
}

}  // namespace

std::optional<Problem> Defences::read_identity(std::string_view info) {
  const std::string_view run_id = info_field(info, "run_id");
  if (run_id.empty()) return std::nullopt;
  if (!info_field(info, "sentinel_masters").empty()) {
    return Problem{"it is a Sentinel; use redis+sentinel://HOST:PORT/NAME", true};
  }
  if (info_number(info, "cluster_enabled") == 1 && !settings_.cluster()) {
    return Problem{"it is part of a cluster; use redis+cluster://", true};
  }
  if (run_id == run_id_) return std::nullopt;

  const auto grace_left = settings_.restart_grace.chrono() - least_uptime(info);
  if (info_number(info, "loading") == 1) {
    if (!run_id_.empty() && grace_left < 2s) forgot_();
    return explain("LOADING it is reading its data from disk");
  }
  const bool too_late_to_ask = settings_.cluster() && settings_.restart_grace < ample_cluster_grace;
  if (!run_id_.empty() && grace_left > 0s && too_late_to_ask) forgot_();
  run_id_ = run_id;
  opens_at_ = grace_left > 0s ? Clock::now() + grace_left : TimePoint{};
  return std::nullopt;
}

std::optional<Problem> Defences::read_health(Reply memory, Reply replication) {
  if (memory.is_error() && !explain(memory.text()).lasting) return explain(memory.text());
  if (info_field(replication.text(), "role").empty() ||
      info_field(memory.text(), "maxmemory_policy").empty()) {
    replicas_ = settings_.min_replicas;
    if (!settings_.needs_info) return std::nullopt;
    return Problem{
        "it denies INFO, which shows whether it can forget a lock; allow INFO, or do without the "
        "defences by ?allow_eviction=true&restart_grace=0&min_replicas=N",
        true};
  }
  if (info_field(replication.text(), "role") != "master") {
    return Problem{"it is a replica, and locks need the primary"};
  }
  const std::string_view policy = info_field(memory.text(), "maxmemory_policy");
  if (!settings_.allow_eviction && policy != "noeviction" &&
      info_field(memory.text(), "maxmemory") != "0") {
    return Problem{fmt::format("it may evict a held lock (maxmemory-policy {}); set the policy to "
                               "noeviction, or accept the risk by ?allow_eviction=true",
                               printable(policy)),
                   true};
  }
  const int online = online_replicas(replication.text());
  if (online < replicas_ && settings_.shape == Settings::Shape::sentinel) {
    // The missing replica may have been promoted. Give the Sentinels time to say so.
    opens_at_ = std::max(opens_at_, core::after(Clock::now(), settings_.restart_grace));
  }
  replicas_ = online;
  return std::nullopt;
}

}  // namespace holdfast::locks::redis
