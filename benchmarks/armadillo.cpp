// Called by armadillo.py: armadillo KIND ITERATIONS DATA WEIGHTS MEANS COVARIANCES
// Each file is a matrix in Armadillo's binary form, with one column for each row of data or component.
// Prints the seconds of one iteration of EM, and the log-likelihood after ITERATIONS of them.

#include <armadillo>
#include <cstdio>
#include <string>

template <class Model>
double shortest_time(const Model& start, const arma::mat& data, int iterations, Model& fitted) {
  double best = arma::datum::inf, spent = 0;
  for (int round = 0; round < 2 || spent < 0.3; round++) {
    arma::wall_clock clock;
    fitted = start;
    clock.tic();
    // No k-means, and no floor under the variances.
    if (!fitted.learn(data, start.n_gaus(), arma::eucl_dist, arma::keep_existing, 0, iterations, 0, false))
      throw std::runtime_error("EM failed");
    const double seconds = clock.toc();
    best = std::min(best, seconds);
    spent += seconds;
  }
  return best;
}

// Subtracting the time of one iteration removes the set-up.
template <class Model, class Covariances>
void report(int iterations, const arma::mat* given, const Covariances& covariances) {
  Model start, fitted;
  start.set_params(given[2], covariances, arma::rowvec(given[1]));
  const double one = shortest_time(start, given[0], 1, fitted);
  const double all = shortest_time(start, given[0], iterations, fitted);
  std::printf("%.17g %.17g\n", (all - one) / (iterations - 1), fitted.sum_log_p(given[0]));
}

int main(int, char** arguments) {
  arma::mat given[4];
  for (int i = 0; i < 4; i++) given[i].load(arguments[3 + i], arma::arma_binary);
  const int iterations = std::stoi(arguments[2]);
  const arma::uword columns = given[2].n_rows, components = given[2].n_cols;
  if (std::string(arguments[1]) == "diag")
    report<arma::gmm_diag>(iterations, given, given[3]);
  else
    report<arma::gmm_full>(iterations, given, arma::cube(given[3].memptr(), columns, columns, components));
}
