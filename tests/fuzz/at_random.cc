// Usage: TARGET COUNT. Runs a fuzz target on that many random inputs, the same ones each time.
#include <random>
#include <vector>

#include "support.h"

int main(int count, char** arguments) {
  // Words of step lines and sizes, which random bytes would never spell.
  const std::vector<std::string> words = {"step ", "Epoch ", "1",   "90", "/",     ",000",
                                          ".",     "e",      "GiB", "%",  "\033[", "m",
                                          "\r",    "\n",     " [",  "it", "-",     " "};
  const int runs = count > 1 ? std::stoi(arguments[1]) : 1000;
  for (int run = 0; run < runs; ++run) {
    std::mt19937 random(run);
    std::string input;
    for (std::size_t parts = random() % (4U << (run % 7)); parts > 0; --parts) {
      input += run % 2 == 0 ? words[random() % words.size()]
                            : std::string(1, static_cast<char>(random()));
    }
    LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(input.data()), input.size());
  }
}
