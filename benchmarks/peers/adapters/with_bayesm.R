# bayesm: Gibbs, independence and random-walk samplers in C++.
source(file.path(Sys.getenv("PEERS_SCRIPTS"), "common.R"))
suppressMessages(library(bayesm))

mcmc <- list(R = iterations, nprint = 0)
normal <- function(precision) list(betabar = 0 * precision, A = diag(precision))

# rmnlIndepMetrop needs a row per observation and class; the last class is the reference.
sample_independence <- function(b, y) {
  free <- max(y)
  X <- do.call(cbind, lapply(seq_len(free), function(j) b$Z %x% as.numeric(0:free == j - 1)))
  out <- time_call(rmnlIndepMetrop(
    list(y = y + 1, X = X, p = free + 1), normal(rep(b$precision, free)), c(mcmc, nu = job$options$df)
  ))
  drop_warmup(out$betadraw)
}

families <- list(
  linear = function(seed) {
    b <- build_basis(d$X)
    sigma <- list(nu = 2 * get_prior("sigma", 1), ssq = get_prior("sigma", 2) / get_prior("sigma", 1))
    out <- time_call(runiregGibbs(list(y = d$y, X = b$Z), c(normal(b$precision), sigma), mcmc))
    c(b$to_original(drop_warmup(out$betadraw)), list(sigma = sqrt(drop_warmup(out$sigmasqdraw)[, 1])))
  },
  logit = function(seed) {
    b <- build_basis(d$X)
    b$to_original(sample_independence(b, 1 - d$y))
  },
  multinomial = function(seed) {
    b <- build_basis(d$X)
    split_by_class(sample_independence(b, d$y), b)
  },
  probit = function(seed) {
    rows <- rep(seq_along(d$y), d$trials)
    b <- build_basis(d$X[rows, , drop = FALSE])
    y <- as.numeric(sequence(d$trials) <= d$y[rows])
    out <- time_call(rbprobitGibbs(list(y = y, X = b$Z), normal(b$precision), mcmc))
    b$to_original(drop_warmup(out$betadraw))
  },
  negbin = function(seed) {
    b <- build_basis(d$X, norm = sqrt(length(d$y)))
    alpha <<- 1  # rnegbinRw 3.1 reads this name before it defines it; the value is not used
    shape <- list(a = get_prior("shape", 1), b = get_prior("shape", 2))
    steps <- list(s_beta = 2.38^2 / b$k, s_alpha = 2.38^2)  # multiples of the variance
    out <- time_call(rnegbinRw(list(y = d$y, X = b$Z), c(normal(b$precision), shape), c(mcmc, steps)))
    c(b$to_original(drop_warmup(out$betadraw)), list(shape = drop_warmup(out$alphadraw)[, 1]))
  },
  sur = function(seed) {
    k <- ncol(d$y)
    bases <- lapply(1:k, function(j) build_basis(d$X[, d$equations[j, ] + 1]))
    regdata <- lapply(1:k, function(j) list(y = d$y[, j], X = bases[[j]]$Z))
    priors <- c(normal(unlist(lapply(bases, `[[`, "precision"))), nu = get_prior("cov", 1))
    out <- time_call(rsurGibbs(list(regdata = regdata), priors, mcmc))
    theta <- drop_warmup(out$betadraw)
    intercept <- matrix(0, job$draws, k)
    coef <- array(0, c(job$draws, k, ncol(d$X)))
    for (j in 1:k) {
      own <- bases[[j]]$to_original(theta[, (j - 1) * bases[[j]]$k + 1:bases[[j]]$k])
      intercept[, j] <- own$intercept
      coef[, j, d$equations[j, ] + 1] <- own$coef
    }
    list(intercept = intercept, coef = coef, cov = array(drop_warmup(out$Sigmadraw), c(job$draws, k, k)))
  }
)
run_chains(families[[job$family]])
