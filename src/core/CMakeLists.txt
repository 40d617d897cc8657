holdfast_library(core duration.cpp owner.cpp process.cpp stop.cpp text.cpp url.cpp wait.cpp)
