#include <cstring>

struct Resource {
  Resource() {}
  ~Resource() {}
  long wide;
  unsigned char narrow;
};

// The call through this pointer cannot be optimised away.
static void *(*volatile fill_bytes)(void *, int, std::size_t) = std::memset;

extern "C" Resource make_resource(bool should_throw) {
  Resource result;
  fill_bytes(&result, 3, sizeof result);
  if (should_throw) throw 1;
  return result;
}

extern "C" void overwrite_resource(Resource argument) { fill_bytes(&argument, 0x70, sizeof argument); }
