# The scripts that a user of an R peer would write: Rscript scripts.R NAME FILE COMPONENTS PACKAGE
# Each gives a log-likelihood, or NaN if that cannot be compared with ours. Everything not stated is the
# peer's default. peers.py reads what is printed.

arguments <- commandArgs(trailingOnly = TRUE)
if (!suppressMessages(require(arguments[4], character.only = TRUE, quietly = TRUE))) quit(status = 3)
data <- read.csv(arguments[2])
k <- as.integer(arguments[3])
terms <- grep("^x", names(data), value = TRUE)
line <- reformulate(terms, "y")
set.seed(1)

mixture <- function() Mclust(data, k, "VVV", verbose = FALSE)$loglik
diagonal_mixture <- function() Mclust(data, k, "VVI", verbose = FALSE)$loglik
equal_shapes <- function() Mclust(data, k, "VEV", verbose = FALSE)$loglik
selection <- function() Mclust(data, 1:k, c("VVV", "EEE", "VVI", "VII"), verbose = FALSE)$bic / 2
bootstrap <- function() {
  mclustBootstrapLRT(data, "VVV", nboot = 19, maxG = k - 1, verbose = FALSE)
  NaN
}

one_start <- function(formula, ...) flexmix(formula, data, k = k, ...)
counts <- function() one_start(as.matrix(data) ~ 1, model = FLXMCmvpois())@logLik
gamma <- function() one_start(x0 ~ 1, model = FLXMCdist1(dist = "gamma"))@logLik
levels_of <- function(names) lapply(names, function(name) FLXMRmultinom(reformulate("1", name)))
categorical <- function() one_start(x0 ~ 1, model = levels_of(terms))@logLik
mixed <- function() {
  normal <- c(FLXMRglm(x0 ~ 1), FLXMRglm(x1 ~ x0))  # together, two columns with a full covariance
  parts <- c(normal, FLXMCmvpois(cbind(x2, x3) ~ 1), levels_of(terms[5:6]))
  one_start(x0 ~ 1, model = parts)@logLik
}
regression <- function() one_start(line)@logLik
poisson_regression <- function() one_start(line, model = FLXMRglm(family = "poisson"))@logLik
gated <- function() one_start(line, concomitant = FLXPmultinom(~g))@logLik
panel <- function() one_start(as.formula(paste("y ~", paste(terms, collapse = "+"), "| unit")))@logLik
standard_errors <- function() {
  refit(fit <- one_start(line))
  fit@logLik
}
inflated_regression <- function() zeroinfl(line, data)$loglik

now <- function() as.numeric(Sys.time())
show <- function(...) {
  cat(sprintf("%.17g", c(...)), "\n")
  flush(stdout())
}
work <- get(arguments[1])
show(began <- now())
answer <- work()
show(now(), answer, now() - began)
for (round in 1:4) if ((start <- now()) - began < 0.6) {
  set.seed(1)
  work()
  show(now() - start)
}
