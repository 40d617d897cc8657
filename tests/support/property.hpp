// Property tests. ctest seeds them; set RC_PARAMS=seed=N for another run.
#pragma once

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>
