# Called by r_peers.py: Rscript peers.R PACKAGE TASK SETTINGS MATRIX_FILE ...

arguments <- commandArgs(trailingOnly = TRUE)
if (!suppressMessages(require(arguments[1], character.only = TRUE, quietly = TRUE))) quit(status = 3)
settings <- strsplit(arguments[3], ",")[[1]]
matrices <- lapply(arguments[-(1:3)], function(file) {
  numbers <- readBin(file, "double", file.size(file) / 8)
  matrix(numbers[-(1:2)], numbers[1], numbers[2])
})
x <- matrices[[1]]
set.seed(1)

best_of <- function(call) {
  best <- Inf
  began <- as.numeric(Sys.time())
  repeat {
    start <- as.numeric(Sys.time())
    answer <- call()
    now <- as.numeric(Sys.time())
    best <- min(best, now - start)
    if (now - began > 0.3) return(c(best, answer))
  }
}

# run(n) gives the log-likelihood and the iterations done, which are fewer if nothing changes any more.
per_iteration <- function(run) {
  short <- best_of(function() run(1))
  long <- best_of(function() run(as.integer(settings[1])))
  stopifnot(long[1] > short[1])
  c((long[1] - short[1]) / (long[3] - short[3]), long[2:3])
}

mclust_iteration <- function() per_iteration(function(n) {
  fit <- me(x, settings[2], matrices[[2]], control = emControl(tol = c(0, 0), itmax = c(n, n)))
  c(fit$loglik, min(n, abs(attr(fit, "info")[[1]])))
})

flexmix_iteration <- function() {
  frame <- as.data.frame(x)
  per_iteration(function(n) {
    control <- list(iter.max = n, tolerance = 0, minprior = 0)
    fit <- if (settings[2] == "poisson") {
      flexmix(x ~ 1, cluster = matrices[[2]], model = FLXMCmvpois(), control = control)
    } else {
      flexmix(V1 ~ ., frame, cluster = matrices[[2]], control = control)
    }
    c(fit@logLik, fit@iter)
  })
}

mclust_fit <- function() best_of(function() {
  components <- as.integer(settings[1]):as.integer(settings[2])
  fit <- Mclust(x, G = components, modelNames = settings[-(1:2)], verbose = FALSE)
  c(fit$loglik, -fit$bic)
})

flexmix_fit <- function() {
  frame <- as.data.frame(x)
  counts <- as.integer(settings)
  best_of(function() stepFlexmix(V1 ~ ., data = frame, k = counts[1], nrep = counts[2], verbose = FALSE)@logLik)
}

# The columns are the subject, the target and the predictors.
flexmix_panel <- function() {
  frame <- as.data.frame(x)
  formula <- as.formula(paste("V2 ~", paste(names(frame)[-(1:2)], collapse = " + "), "| V1"))
  counts <- as.integer(settings[1:2])
  best_of(function() stepFlexmix(
    formula, data = frame, k = counts[1], nrep = counts[2], model = FLXMRglm(family = settings[3]), verbose = FALSE
  )@logLik)
}

glm_iteration <- function() {
  frame <- as.data.frame(x)
  y <- if (settings[2] == "binomial") cbind(x[, 1], as.numeric(settings[3]) - x[, 1]) else x[, 1]
  per_iteration(function(n) {
    control <- list(iter.max = n, tolerance = 0, minprior = 0)
    model <- FLXMRglm(family = settings[2])
    fit <- flexmix(y ~ . - V1, frame, cluster = matrices[[2]], model = model, control = control)
    c(fit@logLik, fit@iter)
  })
}

# The settings of a whole fit of a generalised linear model. Terms are the right sides of formulas.
glm_settings <- function() {
  names <- c("family", "components", "restarts", "target", "terms", "shared", "gating", "offset", "trials")
  own <- as.list(setNames(settings, names))
  target <- if (own$trials == "none") own$target else sprintf("cbind(%s, %s - %1$s)", own$target, own$trials)
  c(own, formula = as.formula(paste(target, "~", own$terms)), frame = list(as.data.frame(x)))
}

flexmix_glm_fit <- function() with(glm_settings(), {
  offsets <- frame[[offset]]
  model <- if (shared == "1") FLXMRglm(family = family, offset = offsets) else
    FLXMRglmfix(family = family, fixed = as.formula(paste("~", shared)))
  concomitant <- if (gating == "1") NULL else FLXPmultinom(as.formula(paste("~", gating)))
  best_of(function() stepFlexmix(
    formula, data = frame, k = as.integer(components), nrep = as.integer(restarts), model = model,
    concomitant = concomitant, verbose = FALSE
  )@logLik)
})

pscl_glm_fit <- function() with(glm_settings(), best_of(function() {
  zeroinfl(formula, frame, dist = if (family == "poisson") "poisson" else "negbin")$loglik
}))

MASS_glm_fit <- function() with(glm_settings(), best_of(function() {
  if (family != "gamma") return(glm.nb(formula, frame)$twologlik / 2)
  fit <- glm(formula, Gamma("log"), frame)
  shape <- gamma.shape(fit)$alpha
  sum(dgamma(fit$y, shape, shape / fitted(fit), log = TRUE))
}))

# The columns are the values, their weights and, for an iteration, the clusters to start from.
column_model <- function(family) list(
  formula = if (family == "binomial") cbind(V1, 12 - V1) ~ 1 else V1 ~ 1,
  driver = switch(family,
    gamma = FLXMCdist1(dist = "gamma"),
    lognormal = FLXMCdist1(dist = "lnorm"),
    binomial = FLXMRglm(family = "binomial"),
    poisson = FLXMRziglm(family = "poisson")
  )
)

column_iteration <- function() with(column_model(settings[2]), {
  frame <- as.data.frame(x)
  per_iteration(function(n) {
    control <- list(iter.max = n, tolerance = 0, minprior = 0)
    fit <- flexmix(formula, frame, cluster = frame$V3, model = driver, control = control)
    c(fit@logLik, fit@iter)
  })
})

column_fit <- function() with(column_model(settings[2]), {
  frame <- as.data.frame(x)
  weights <- if (any(x[, 2] != 1)) as.integer(x[, 2])
  best_of(function() stepFlexmix(
    formula, data = frame, weights = weights, k = as.integer(settings[1]), model = driver, verbose = FALSE
  )@logLik)
})

factanal_fit <- function() best_of(function() {
  n <- nrow(x)
  discrepancy <- factanal(x, as.integer(settings[1]))$criteria[["objective"]]
  -n / 2 * (discrepancy + ncol(x) * log(2 * pi * exp(1)) + log(det(cov(x) * (n - 1) / n)))
})

mclust_bootstrap <- function() best_of(function() {
  tests <- mclustBootstrapLRT(x, settings[2], nboot = as.integer(settings[1]), verbose = FALSE)
  tests$p.value
})

cat(sprintf("%.17g", get(arguments[2])()))
