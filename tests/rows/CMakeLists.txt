add_executable(rows_seller seller.cpp)
target_link_libraries(rows_seller PRIVATE holdfast::rows)

holdfast_test_program(rows_test
  SOURCES connection_test.cpp faults_test.cpp fixture.cpp sharing_test.cpp table_test.cpp
          transact_test.cpp values_test.cpp
  LIBRARIES holdfast::rows)
add_dependencies(rows_test rows_seller)
set_source_files_properties(sharing_test.cpp PROPERTIES
  COMPILE_DEFINITIONS SELLER="$<TARGET_FILE:rows_seller>")

holdfast_test(rows.sqlite rows_test FILTER *-*/mariadb:*/postgres:*/pgbouncer)
holdfast_test(rows.mariadb rows_test FILTER */mariadb)
holdfast_test(rows.postgres rows_test FILTER */postgres:*/pgbouncer)
