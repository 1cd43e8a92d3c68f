// Standard containers in a pool with a limit.
#include <ebbline/pool.hpp>
#include <iostream>
#include <vector>

int main() {
  ebbline::Pool pool = ebbline::Pool::host({.hard_limit = 64 << 20});
  ebbline::Pool::Resource for_weights(pool, "weights");
  ebbline::Pool::Resource for_history(pool, "history");

  const std::pmr::vector<float> weights(1 << 20, 1.0F, &for_weights);
  std::pmr::vector<std::pmr::vector<float>> history(&for_history);
  try {
    while (true) history.push_back(weights);
  } catch (const std::bad_alloc& error) {
    std::cout << error.what() << '\n';
  }
}
