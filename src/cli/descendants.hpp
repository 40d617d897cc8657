// The process tree, read from /proc. Unlike a process group, it cannot be left.
#pragma once

#include <set>

#include <sys/types.h>

namespace holdfast::cli {

/// Those of this process, but for `spared` and theirs.
std::set<pid_t> descendants(const std::set<pid_t>& spared = {});

bool is_ancestor(pid_t pid);

bool has_children();

}  // namespace holdfast::cli
