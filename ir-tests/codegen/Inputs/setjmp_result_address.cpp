#include <csetjmp>

extern "C" long get_value(long value) { return value; }

// `make_large` is declared as the psABI lowers it: with the result's address as a parameter and as the result.
extern "C" bool check_result_address(void *(*make_large)(void *result, void *buffer)) {
  long result[3];
  std::jmp_buf buffer;
  return make_large(result, buffer) == result && result[0] == 4;
}
