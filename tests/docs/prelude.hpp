// What every example in the manual takes for granted.
#pragma once

#include <iostream>
#include <mutex>
#include <shared_mutex>

#include <holdfast/http.hpp>
#include <holdfast/locks.hpp>
#include <holdfast/rows.hpp>

namespace hf = holdfast;
using namespace std::chrono_literals;
