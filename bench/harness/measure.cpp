#include "harness/measure.hpp"

#include <algorithm>
#include <list>
#include <numeric>
#include <span>

#include <fmt/core.h>

#include "core/text.hpp"
#include "harness/peers.hpp"
#include "support/files.hpp"
#include "support/process.hpp"

namespace holdfast::bench {
namespace {

/// The processes of one contender. They live through all rounds, and idle between their own.
class Team {
 public:
  Team(const Workload& workload, const Stage& stage, const Contender& contender)
      : stage_{stage}, contender_{contender}, longest_round_{workload.once ? 30 : 1} {
    Arguments arguments = contender.arguments;
    arguments.insert(stage.arguments.begin(), stage.arguments.end());
    arguments.insert(workload.arguments.begin(), workload.arguments.end());
    arguments.emplace("threads", std::to_string(workload.threads));
    arguments.emplace("timed_every", std::to_string(workload.timed_every));
    arguments["counters"] =
        folder_.write("counters", std::string(shared_counters * sizeof(std::int64_t), '\0'));
    for (int i = 0; i < workload.processes; ++i) {
      arguments["process"] = std::to_string(i);
      std::vector<std::string> command = runner_command(contender.language);
      command.push_back(contender.driver);
      for (const auto& [name, value] : arguments)
        command.push_back(fmt::format("{}={}", name, value));
      processes_.emplace_back(command);
    }
    for (test::Process& process : processes_) expect(process, "ready");
  }

  Sample run(double seconds) {
    for (const test::Process& process : processes_) process.write(fmt::format("{}\n", seconds));
    Sample all;
    for (test::Process& process : processes_)
      all.merge(Sample::from_words(expect(process, "done")));
    if (stage_.check) stage_.check(contender_, all.operations());
    return all;
  }

 private:
  std::string expect(test::Process& process, std::string_view wanted) const {
    const std::string line = process.read_line(longest_round_);
    const auto [word, rest] = core::split_once(line, ' ');
    if (word != wanted) throw std::runtime_error{fmt::format("{}: {}", contender_.name, line)};
    return std::string{rest};
  }

  const Stage& stage_;
  const Contender& contender_;
  std::chrono::minutes longest_round_;
  test::TempDir folder_;
  std::list<test::Process> processes_;
};

Figures medians_of(const std::vector<Figures>& rounds) {
  std::map<std::string, std::vector<double>> series;
  for (const Figures& round : rounds) {
    for (const auto& [name, value] : round) series[name].push_back(value);
  }
  Figures medians;
  for (auto& [name, values] : series) {
    std::ranges::sort(values);
    medians[name] = name == "gave_up" ? std::accumulate(values.begin(), values.end(), 0.0)
                                      : values[values.size() / 2];
  }
  return medians;
}

Verdict judge(const Target& target, const std::vector<Standing>& standings) {
  const Figures& own = standings.front().medians;
  if (!own.contains(target.figure)) return {target};
  if (!target.relative) return {target, {}, own.at(target.figure)};

  Verdict hardest{target};
  for (const Standing& peer : std::span{standings}.subspan(1)) {
    if (!target.peers.empty() && std::ranges::count(target.peers, peer.name) == 0) continue;
    if (!peer.medians.contains(target.figure)) return {target, peer.name};
    const double ratio = own.at(target.figure) / peer.medians.at(target.figure);
    if (!hardest.value || target.more_is_better == (ratio < *hardest.value)) {
      hardest = {target, peer.name, ratio};
    }
  }
  return hardest;
}

std::vector<Standing> run_rounds(const Workload& workload, const Method& method) {
  const Stage stage = workload.stage ? workload.stage() : Stage{};
  std::vector<Standing> standings;
  std::map<std::size_t, Team> teams;
  for (const Contender& contender : workload.contenders) {
    standings.push_back({contender.name});
    try {
      Team& team =
          teams.try_emplace(standings.size() - 1, workload, stage, contender).first->second;
      if (workload.once) continue;
      team.run(contender.language == Language::java ? method.jvm_warm_up : method.warm_up);
    } catch (const Missing& missing) {
      standings.back().missing = missing.what();
    }
  }
  for (int round = 0; round < (workload.once ? 1 : method.rounds); ++round) {
    for (auto& [place, team] : teams) {
      const Sample sample = team.run(workload.once ? 0 : method.round);
      standings[place].rounds.push_back(sample.figures(workload.units));
    }
  }
  for (Standing& standing : standings) standing.medians = medians_of(standing.rounds);
  return standings;
}

}  // namespace

Workloads::Workloads(std::vector<Workload> workloads) {
  std::ranges::move(workloads, std::back_inserter(all()));
}

std::vector<Workload>& Workloads::all() {
  static std::vector<Workload> workloads;
  return workloads;
}

Result measure(const Workload& workload, const Method& method) {
  Result result{workload.id, workload.title};
  try {
    result.standings = run_rounds(workload, method);
    for (const Target& target : workload.targets) {
      result.verdicts.push_back(judge(target, result.standings));
    }
  } catch (const std::exception& error) {
    result.failure = error.what();
  }
  return result;
}

}  // namespace holdfast::bench
