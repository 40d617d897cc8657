// The stand-in names of README.md.
#pragma once

#include <string>
#include <vector>

extern std::vector<std::string> urls;
