# Seconds that R's norm takes for ten EM steps, its set-up included.
# Arguments: a file of doubles in column order, its rows, its columns, the number of timings.
arguments <- commandArgs(trailingOnly = TRUE)
n <- as.integer(arguments[2])
p <- as.integer(arguments[3])
x <- matrix(readBin(arguments[1], "double", n * p), n, p)
x[is.nan(x)] <- NA
run <- function() norm::em.norm(norm::prelim.norm(x), maxits = 10, criterion = 0, showits = FALSE)
cat(median(replicate(as.integer(arguments[4]), system.time(run())[["elapsed"]])))
