# The peers of benchmarks/analyses.py. Reads DIRECTORY/NAME.csv for each NAME among the arguments,
# and writes DIRECTORY/result.json. The estimates are in the order of that script's rows.
arguments <- commandArgs(trailingOnly = TRUE)
invisible(Sys.setlocale("LC_COLLATE", "C")) # Python's order of categories

get_sds <- function(model) sapply(lme4::VarCorr(model), attr, "stddev")

# The fitted mean over the rows of `d`, with the columns of `...` replaced.
average_mean <- function(model, d, ...) {
  mean(predict(model, modifyList(d, list(...)), type = "response"))
}

analyses <- list(
  VerbAgg = function(d) {
    formula <- r2 ~ Anger + Gender + btype + situ + (1 | id) + (1 | item)
    model <- lme4::glmer(formula, d, binomial, control = lme4::glmerControl("bobyqa"))
    list("lme4", c(exp(lme4::fixef(model)[-1]), get_sds(model)))
  },
  npk = function(d) {
    model <- lme4::lmer(yield ~ N * K + P + (1 | block), d)
    means <- mapply(function(N, K) average_mean(model, d, N = N, K = K), c(0, 0, 1, 1), c(0, 1))
    list("lme4", combn(means, 2, diff))
  },
  Wells = function(d) {
    model <- mgcv::gam(switch ~ arsenic * distance + education, binomial, d)
    effects <- sapply(c("arsenic", "distance", "education"), function(column) {
      shifted <- replace(d, column, d[column] + 1e-5)
      (average_mean(model, shifted) - average_mean(model, d)) / 1e-5
    })
    p <- fitted(model) # a randomised residual is a truncated normal, with this expectation:
    residuals <- dnorm(qnorm(p)) / ifelse(d$switch == "yes", p, p - 1)
    list("mgcv", c(coef(model)[-1], effects, mean(residuals[d$arsenic < 0.6])))
  },
  epil = function(d) {
    formula <- y ~ lbase * trt + lage + V4
    losses <- sapply(0:9, function(fold) {
      train <- d[d$subject %% 10 != fold, ]
      test <- d[d$subject %% 10 == fold, ]
      wide <- mgcv::gam(formula, mgcv::nb(), train)
      narrow <- mgcv::gam(formula, poisson, train)
      mu <- predict(wide, test, type = "response")
      2 * sum(dnbinom(test$y, wide$family$getTheta(TRUE), mu = mu, log = TRUE) -
        dpois(test$y, predict(narrow, test, type = "response"), log = TRUE))
    })
    model <- mgcv::gam(formula, mgcv::nb(), d)
    list("mgcv", c(exp(coef(model)[-1]), model$family$getTheta(TRUE), sum(losses)))
  },
  bioChemists = function(d) {
    formula <- art ~ fem + mar + kid5 + phd + ment
    model <- glmmTMB::glmmTMB(formula, d, glmmTMB::nbinom2, ziformula = ~ log1p(ment))
    zero <- predict(model, type = "zprob")
    count_zero <- dnbinom(0, sigma(model), mu = predict(model, type = "conditional"))
    ratios <- with(glmmTMB::fixef(model), exp(c(cond[-1], zi[-1])))
    list("glmmTMB", c(ratios, sigma(model), sum(zero + (1 - zero) * count_zero)))
  },
  wine = function(d) {
    d <- transform(d, rating = ordered(rating), judge = factor(judge))
    model <- ordinal::clmm(rating ~ temp + contact + (1 | judge), data = d, nAGQ = 10)
    list("ordinal", c(exp(model$beta), model$alpha, model$ST$judge))
  },
  ReadingSkills = function(d) {
    family <- glmmTMB::beta_family()
    model <- glmmTMB::glmmTMB(accuracy ~ dyslexia * iq, d, family, dispformula = ~ dyslexia + iq)
    means <- sapply(sort(unique(d$dyslexia)), function(x) average_mean(model, d, dyslexia = x))
    list("glmmTMB", c(with(glmmTMB::fixef(model), c(cond[-1], disp[-1])), diff(means)))
  },
  airquality = function(d) {
    model <- mgcv::gam(Ozone ~ te(Wind, Temp), Gamma("log"), d, method = "REML")
    grid <- expand.grid(Temp = c(65, 75, 85), Wind = c(7, 10, 13))
    list("mgcv", predict(model, grid, type = "response"))
  },
  cgd = function(d) {
    library(survival)
    model <- coxph(
      Surv(tstart, tstop, status) ~ treat + inherit + age + steroids + frailty.gaussian(id), d
    )
    list("survival", c(exp(coef(model)), sqrt(model$history[[1]]$theta)))
  },
  engel = function(d) {
    model <- quantreg::rq(foodexp ~ income, c(0.1, 0.25, 0.5, 0.75, 0.9), d)
    list("quantreg", coef(model)["income", ])
  },
  Hdma = function(d) {
    d <- na.omit(d)
    model <- mgcv::gam(reformulate(setdiff(names(d), c("rownames", "deny")), "deny"), binomial, d)
    means <- sapply(levels(d$black), function(x) average_mean(model, d, black = x))
    list("mgcv", c(coef(model)[-1], diff(means)))
  }
)

results <- sapply(arguments[-1], simplify = FALSE, function(name) {
  path <- file.path(arguments[1], paste0(name, ".csv"))
  result <- analyses[[name]](read.csv(path, stringsAsFactors = TRUE, na.strings = ""))
  list(peer = result[[1]], estimates = as.numeric(result[[2]]))
})
jsonlite::write_json(results, file.path(arguments[1], "result.json"), auto_unbox = TRUE, digits = NA)
