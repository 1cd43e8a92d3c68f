// A size is refused with a cause, or is in range and reads back from its own spelling.
#include "model/error.h"
#include "model/quantities.h"
#include "support.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace ebbline;
  const std::string_view text = fuzz::Input(data, size).bytes(size);
  try {
    const auto share = model::parse_share(text);
    if (share && !(*share >= 0 && *share <= 1)) fuzz::fail("a share is out of range");
    const std::int64_t bytes = model::parse_small_size(text);
    if (bytes < 0 || bytes > std::int64_t{1} << 50) fuzz::fail("a size is out of range");
    if (model::parse_small_size(std::to_string(bytes) + " B") != bytes ||
        model::parse_size(text) != bytes)
      fuzz::fail("a size is read in two ways");
  } catch (const Error& error) {
    if (*error.what() == '\0') fuzz::fail("a refusal has no cause");
  }
  return 0;
}
