holdfast_library(rows
  call.cpp change.cpp database.cpp journal.cpp line.cpp row.cpp table.cpp transaction.cpp
  update.cpp)
target_link_libraries(holdfast_rows PUBLIC holdfast::sql)
