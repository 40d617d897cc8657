// The stand-in names of docs/metrics.md.
#pragma once

#include "prelude.hpp"

extern hf::Locks locks;
extern hf::Database db;
extern hf::Http http;
