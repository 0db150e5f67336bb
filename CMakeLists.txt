# Lets DuckDB's build drive ours; see extension_config.cmake. Nothing of DuckDB is compiled for it.
cmake_minimum_required(VERSION 3.10)

add_custom_target(
  tensor_trace_loadable_extension ALL
  COMMAND make release EXTENSION=${CMAKE_CURRENT_BINARY_DIR}/tensor_trace.duckdb_extension
  WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
  USES_TERMINAL)
