#include <cstdlib>
#include <thread>

extern "C" {

int *make_int(int value) { return new int(value); }

int take_int(int *owned) {
  int value = *owned;
  delete owned;
  return value;
}

// Frees a block on another thread, which then hands back a longer one, most likely at the same address.
char *regrow_on_thread(char *block, unsigned long size) {
  std::thread([&] { block = static_cast<char *>(std::realloc(block, size)); }).join();
  return block;
}
}
