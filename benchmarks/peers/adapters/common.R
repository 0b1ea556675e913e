# What the R peers share: the job, the timer, the change of basis and the result. See exchange.py.

directory <- commandArgs(trailingOnly = TRUE)[1]
job <- jsonlite::read_json(file.path(directory, "job.json"))
d <- Map(function(name, shape) {
  shape <- unlist(shape)
  values <- readBin(file.path(directory, paste0("job.", name, ".bin")), "double", prod(shape))
  if (length(shape) > 1) array(values, shape) else values
}, names(job$shapes), job$shapes)
iterations <- job$warmup + job$draws
times <- c(seconds = 0, compile_seconds = 0)

# The i-th argument of a prior.
get_prior <- function(name, i) job$priors[[paste0(name, "_prior")]][[2]][[i]]

# Evaluates `call` and adds its CPU time to `times`.
time_call <- function(call, column = "seconds") {
  used <- system.time(value <- call)
  times[column] <<- times[column] + used[["user.self"]] + used[["sys.self"]]
  value
}

drop_warmup <- function(draws) {
  as.matrix(unclass(draws))[job$warmup + seq_len(job$draws), , drop = FALSE]
}

# Coordinates in which the columns of [1, X] are orthogonal, of length `norm`, and the prior is
# still exact and independent. `to_original` maps draws back to the intercept and the coefficients.
build_basis <- function(X, norm = 1) {
  scale <- c(get_prior("intercept", 2), rep(get_prior("coef", 2), ncol(X)))
  decomposition <- svd(sweep(cbind(1, X), 2, scale, "*"))
  inverse <- t(decomposition$v * scale) * norm / decomposition$d
  list(
    Z = decomposition$u * norm, k = length(scale), precision = (norm / decomposition$d)^2,
    to_original = function(theta) {
      beta <- as.matrix(theta) %*% inverse
      list(intercept = beta[, 1], coef = beta[, -1, drop = FALSE])
    }
  )
}

# Runs `chain(seed)`, which returns a list of (draw, ...) arrays, and writes (chain, draw, ...).
run_chains <- function(chain) {
  chains <- lapply(job$seed * 100 + seq_len(job$chains), function(seed) {
    set.seed(seed)
    chain(seed)
  })
  shapes <- Map(function(name, first) {
    values <- do.call(rbind, lapply(chains, function(draws) as.double(draws[[name]])))
    writeBin(as.vector(values), file.path(directory, paste0("result.", name, ".bin")))
    c(job$chains, if (is.null(dim(first))) length(first) else dim(first))
  }, names(chains[[1]]), chains[[1]])
  header <- c(as.list(times), list(shapes = shapes))
  jsonlite::write_json(header, file.path(directory, "result.json"), auto_unbox = TRUE, digits = NA)
}

# Splits draws of (basis coordinate within class) into intercept (class) and coef (class, column).
split_by_class <- function(theta, b) {
  classes <- lapply(seq_len(ncol(theta) / b$k), function(j) b$to_original(theta[, (j - 1) * b$k + 1:b$k]))
  coef <- simplify2array(lapply(classes, `[[`, "coef"))
  list(intercept = sapply(classes, `[[`, "intercept"), coef = aperm(coef, c(1, 3, 2)))
}
