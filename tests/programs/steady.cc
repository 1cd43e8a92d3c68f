// Usage: steady STEPS SECONDS. A healthy job, paced to last that long, whose live bytes differ at
// each step.
#include <ebbline/step.h>

#include <array>
#include <chrono>
#include <cstdio>
#include <random>
#include <string>
#include <thread>
#include <vector>

int main(int /*count*/, char** arguments) {
  const long steps = std::stol(arguments[1]);
  const std::chrono::duration<double> each(std::stod(arguments[2]) / static_cast<double>(steps));
  const auto start = std::chrono::steady_clock::now();
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): the same job each time
  std::array<std::vector<char>, 512> window;
  for (long step = 1; step <= steps; ++step) {
    for (int call = 0; call < 10; ++call)
      window.at(random() % window.size()) =
          std::vector<char>(1 + (random() % (16U << (random() % 12))));
    ebbline_step();
    if (step % 100 != 0) continue;
    std::printf("step %ld\n", step);
    std::this_thread::sleep_until(start + (each * step));
  }
}
