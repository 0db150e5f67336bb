# Prints the rows of each query in a file, separated by tabs. Arguments: the repository and that file.
arguments <- commandArgs(trailingOnly = TRUE)
config <- list(allow_unsigned_extensions = "true", extension_directory = tempdir())
con <- DBI::dbConnect(duckdb::duckdb(config = config))
invisible(DBI::dbExecute(con, sprintf("INSTALL tensor_trace FROM '%s'; LOAD tensor_trace", arguments[1])))
for (query in readLines(arguments[2])) {
  write.table(DBI::dbGetQuery(con, query), sep = "\t", na = "NULL", quote = FALSE, row.names = FALSE, col.names = FALSE)
}
ids <- DBI::dbGetQuery(con, "SELECT expert_ids FROM read_tensor_trace('small.bin') WHERE entry_id = 51")
stopifnot(identical(ids$expert_ids[[1]], c(1L, 0L)))
DBI::dbDisconnect(con, shutdown = TRUE)
