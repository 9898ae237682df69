#include <cstring>

struct Large {
  Large() {}
  long wide[3];
  unsigned char narrow;
};

// The call through this pointer cannot be optimised away.
static void *(*volatile fill_bytes)(void *, int, std::size_t) = std::memset;

extern "C" Large make_large() {
  Large result;
  fill_bytes(&result, 3, sizeof result);
  return result;
}

extern "C" unsigned char overwrite_large(Large argument) {
  unsigned char narrow = argument.narrow;
  fill_bytes(&argument, 0x70, sizeof argument);
  return narrow;
}
