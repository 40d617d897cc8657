#include "cli/descendants.hpp"

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

#include <sys/wait.h>
#include <unistd.h>

namespace holdfast::cli {
namespace {

// 0 if the process has gone.
pid_t parent_of(pid_t pid) {
  std::string stat;
  std::getline(std::ifstream{"/proc/" + std::to_string(pid) + "/stat"}, stat, '\0');
  const std::size_t name_end = stat.rfind(')');  // then come the state and the parent
  return name_end == std::string::npos ? 0 : std::atoi(stat.c_str() + name_end + 4);
}

}  // namespace

std::set<pid_t> descendants(const std::set<pid_t>& spared) {
  std::map<pid_t, std::vector<pid_t>> children;
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator{"/proc", unreadable}) {
    const pid_t pid = std::atoi(entry.path().filename().c_str());
    if (pid > 0 && !spared.contains(pid)) children[parent_of(pid)].push_back(pid);
  }
  std::set<pid_t> found;
  for (std::vector<pid_t> open{getpid()}; !open.empty();) {
    const pid_t parent = open.back();
    open.pop_back();
    for (const pid_t child : children[parent]) {
      if (found.insert(child).second) open.push_back(child);
    }
  }
  return found;
}

bool is_ancestor(pid_t pid) {
  pid_t ancestor = getppid();
  while (ancestor > 0 && ancestor != pid) ancestor = parent_of(ancestor);
  return ancestor > 0;
}

bool has_children() {
  siginfo_t info{};
  return waitid(P_ALL, 0, &info, WEXITED | WNOHANG | WNOWAIT) == 0;
}

}  // namespace holdfast::cli
