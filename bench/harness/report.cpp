#include "harness/report.hpp"

#include <algorithm>
#include <cmath>
#include <thread>

#include <fmt/core.h>
#include <nlohmann/json.hpp>

namespace holdfast::bench {
namespace {

std::string show(const std::string& figure, double value) {
  if (figure != "p50" && figure != "p99") {
    const bool whole = value >= 100 || value == std::floor(value);
    return fmt::format("{:.{}f}", value, whole ? 0 : 2);
  }
  for (const char* unit : {"s", "ms", "us"}) {
    if (value >= 0.9995) return fmt::format("{:.3g} {}", value, unit);
    value *= 1000;
  }
  return fmt::format("{:.3g} ns", value);
}

std::string table_row(const Standing& standing, const Standing& first) {
  std::string row = fmt::format("  {:<26}", standing.name);
  if (!standing.missing.empty()) return row + "missing: " + standing.missing + "\n";
  Figures rest = standing.medians;
  for (const char* figure : {"rate", "p50", "p99", "fairness"}) {
    const auto found = rest.extract(figure);
    row += fmt::format("{:>10}", found ? show(figure, found.mapped()) : "-");
  }
  if (&standing != &first && first.missing.empty()) {
    row += fmt::format("{:>9.2f}x", first.medians.at("rate") / standing.medians.at("rate"));
  }
  if (rest["gave_up"] == 0) rest.erase("gave_up");
  for (const auto& [figure, value] : rest)
    row += fmt::format("  {} {}", figure, show(figure, value));
  return row + "\n";
}

std::string describe(const Verdict& verdict) {
  const Target& target = verdict.target;
  const auto amount = [&](double value) {
    return target.relative ? fmt::format("{:.2f}x", value) : show(target.figure, value);
  };
  return fmt::format("{} {}{}{}, target {} {}", target.figure,
                     verdict.value ? amount(*verdict.value) : "against", target.relative ? " " : "",
                     verdict.peer, target.more_is_better ? "at least" : "at most",
                     amount(target.bound));
}

const char* status_of(const Verdict& verdict) {
  if (!verdict.value) return "unknown";
  return verdict.met() ? "met" : "MISSED";
}

std::string xml_text(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    escaped += c == '<' || c == '&' ? fmt::format("&#{};", int{c}) : std::string(1, c);
  }
  return escaped;
}

// From 0.25x to 64x, on a logarithmic scale.
double x_of(double ratio) { return 420 + 55 * std::log2(std::clamp(ratio, 0.25, 64.0)); }

std::string chart_bar(const std::string& id, const Verdict& verdict, int y) {
  const double end = x_of(*verdict.value);
  return fmt::format(R"(<text x="8" y="{0}">{1} against {2}</text>)"
                     R"(<rect x="{3:.1f}" y="{4}" width="{5:.1f}" height="14" fill="{6}"/>)"
                     R"(<path d="M{7:.1f} {8}v18" stroke="#000" stroke-width="2"/>)"
                     R"(<text x="812" y="{0}" text-anchor="end">{9:.2f}x</text>)"
                     "\n",
                     y + 12, xml_text(id), xml_text(verdict.peer), std::min(end, x_of(1)), y,
                     std::abs(end - x_of(1)), verdict.met() ? "#4c9f70" : "#d9822b",
                     x_of(verdict.target.bound), y - 2, *verdict.value);
}

}  // namespace

std::string to_table(const Result& result) {
  std::string text = fmt::format("{}: {}\n", result.id, result.title);
  if (!result.failure.empty()) return text + "  FAILED  " + result.failure + "\n";
  text +=
      fmt::format("{:>38}{:>10}{:>10}{:>10}{:>10}\n", "rate/s", "p50", "p99", "fairness", "ratio");
  for (const Standing& standing : result.standings) {
    text += table_row(standing, result.standings.front());
  }
  for (const Verdict& verdict : result.verdicts) {
    text += fmt::format("  {:<8}{}\n", status_of(verdict), describe(verdict));
  }
  return text;
}

std::string to_json(const std::vector<Result>& results, const Method& method) {
  using Json = nlohmann::json;
  Json workloads = Json::array();
  for (const Result& result : results) {
    Json workload{{"id", result.id}, {"title", result.title}};
    if (!result.failure.empty()) workload["failure"] = result.failure;
    for (const Standing& standing : result.standings) {
      Json contender{
          {"name", standing.name}, {"medians", standing.medians}, {"rounds", standing.rounds}};
      if (!standing.missing.empty()) contender["missing"] = standing.missing;
      workload["contenders"].push_back(contender);
    }
    for (const Verdict& verdict : result.verdicts) {
      const Target& target = verdict.target;
      workload["targets"].push_back({{"figure", target.figure},
                                     {target.more_is_better ? "at_least" : "at_most", target.bound},
                                     {"peer", target.relative ? Json(verdict.peer) : Json()},
                                     {"value", verdict.value ? Json(*verdict.value) : Json()},
                                     {"met", verdict.met()}});
    }
    workloads.push_back(workload);
  }
  const Json all{{"cores", std::thread::hardware_concurrency()},
                 {"round_seconds", method.round},
                 {"workloads", workloads}};
  return all.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string to_chart(const std::vector<Result>& results) {
  std::string bars;
  int y = 52;
  for (const Result& result : results) {
    for (const Verdict& verdict : result.verdicts) {
      if (verdict.target.figure != "rate" || !verdict.target.relative || !verdict.value) continue;
      bars += chart_bar(result.id, verdict, y);
      y += 22;
    }
  }
  std::string grid;
  for (const double ratio : {0.25, 0.5, 1.0, 2.0, 4.0, 8.0, 16.0, 32.0, 64.0}) {
    grid += fmt::format(R"(<path d="M{0} 46V{1}" stroke="#ccc"/>)"
                        R"(<text x="{0}" y="40" text-anchor="middle">{2}x</text>)"
                        "\n",
                        x_of(ratio), y, ratio);
  }
  return fmt::format(
      R"(<svg xmlns="http://www.w3.org/2000/svg" width="820" height="{}" )"
      R"(font-family="sans-serif" font-size="12"><rect width="100%" height="100%" fill="#fff"/>)"
      R"(<text x="8" y="18" font-weight="bold">holdfast's rate as a multiple of its peer's. )"
      "A black mark is the target.</text>\n{}{}</svg>\n",
      y + 8, grid, bars);
}

}  // namespace holdfast::bench
