# For DuckDB's own build: -DDUCKDB_EXTENSION_CONFIGS=<this file>
duckdb_extension_load(tensor_trace SOURCE_DIR ${CMAKE_CURRENT_LIST_DIR} DONT_LINK)
