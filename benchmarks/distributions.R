# Called by distributions.py: Rscript distributions.R TASK MODEL COMPONENTS FILE. It prints seconds and a
# log-likelihood. The file's columns are y, a weight w and a starting cluster, or for `factanal` the data.

if (!suppressMessages(require(flexmix, quietly = TRUE))) quit(status = 3)
arguments <- commandArgs(trailingOnly = TRUE)
frame <- read.csv(arguments[4])
count <- as.integer(arguments[3])
set.seed(1)

timed <- function(call) {
  start <- as.numeric(Sys.time())
  height <- call()
  c(as.numeric(Sys.time()) - start, height)
}
best_of <- function(call, times) {
  runs <- replicate(times, timed(call))
  runs[, which.min(runs[1, ])]
}

formula <- if (arguments[2] == "binomial") cbind(y, 12 - y) ~ 1 else y ~ 1
driver <- function() switch(arguments[2],
  gamma = FLXMCdist1(dist = "gamma"),
  lognormal = FLXMCdist1(dist = "lnorm"),
  binomial = FLXMRglm(family = "binomial"),
  poisson = FLXMRziglm(family = "poisson")
)

iteration <- function() {
  run <- function(n) timed(function() {
    control <- list(iter.max = n, tolerance = 0, minprior = 0)
    flexmix(formula, frame, cluster = frame$start, model = driver(), control = control)@logLik
  })
  short <- run(1)
  long <- run(4)
  c((long[1] - short[1]) / 3, long[2])
}

fit <- function() best_of(function() {
  weights <- if (any(frame$w != 1)) frame$w
  stepFlexmix(formula, data = frame, weights = weights, k = count, model = driver(), verbose = FALSE)@logLik
}, 2)

factors <- function() best_of(function() {
  found <- factanal(frame, count)
  n <- nrow(frame)
  -n / 2 * (found$criteria[["objective"]] + ncol(frame) * log(2 * pi * exp(1)) + log(det(cov(frame) * (n - 1) / n)))
}, 20)

cat(sprintf("%.17g", get(arguments[1])()))
