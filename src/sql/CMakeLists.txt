holdfast_library(sql
  connection.cpp pool.cpp scanner.cpp schema.cpp timestamp.cpp turnstile.cpp value.cpp)
target_link_libraries(holdfast_sql PUBLIC holdfast::core)

holdfast_driver(holdfast_sql SQLITE MODULES sqlite3>=3.37
  SOURCES drivers/sqlite.cpp drivers/sqlite_schema.cpp)
