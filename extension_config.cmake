# For DuckDB's own build: -DDUCKDB_EXTENSION_CONFIGS=<this file>
# There is only a loadable extension. Before 2.0, DuckDB links one into itself unless told not to.
if(COMMAND duckdb_extension_statically_link)
  duckdb_extension_load(tensor_trace SOURCE_DIR ${CMAKE_CURRENT_LIST_DIR})
else()
  duckdb_extension_load(tensor_trace SOURCE_DIR ${CMAKE_CURRENT_LIST_DIR} DONT_LINK)
endif()
