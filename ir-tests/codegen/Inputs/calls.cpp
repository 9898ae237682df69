#pragma GCC diagnostic ignored "-Wpsabi"
#include <alloca.h>
#include <cstdarg>

struct S {};
struct Large { unsigned char bytes[203]; };
struct alignas(64) Wide { long value; };

extern "C" {
double cxx_calls_sum_pairs(double (*sum)(double, int, ...)) {
  return sum(0.25, 10, 1L, .5, 2L, .5, 3L, .5, 4L, .5, 5L, .5, 6L, .5, 7L, .5, 8L, .5, 9L, .5, 10L, .5);
}
long cxx_five_then_method(long a, long b, long c, long d, long e, long (S::*method)(), long f) {
  return a + b + c + d + e + (S().*method)() + f;
}
long cxx_seven_then_method(long a, long b, long c, long d, long e, long f, long g, long (S::*method)(), long h) {
  return a + b + c + d + e + f + g + (S().*method)() + h;
}
// Declared with narrow parameters on the other side, to see the whole registers.
int cxx_read_as_ints(int a, int b, int c, int d) {
#ifdef __aarch64__ // Here the callee extends.
  return (signed char)a + (unsigned char)b + (short)c + (unsigned short)d;
#else
  return a + b + c + d;
#endif
}
Large cxx_bump_ends(int first, Large large, float last) {
  large.bytes[0] += first;
  large.bytes[202] += last;
  return large;
}
long cxx_misalignment(long, long, long, long, long, long, long, Wide wide, ...) {
  va_list list;
  va_start(list, wide);
  long next = va_arg(list, long);
  va_end(list);
  volatile unsigned long address = (unsigned long)&wide;
  return address % 64 * 1000 + wide.value + next;
}
long cxx_at_every_depth(long (*function)()) {
  long sum = 0;
  for (int depth = 0; depth < 4; depth++) {
    *(volatile char *)alloca(1) = 0;
    sum += function();
  }
  return sum;
}
}
