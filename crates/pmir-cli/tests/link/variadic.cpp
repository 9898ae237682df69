#include <stdarg.h>
extern "C" int printf(const char*, ...);

struct Pair { long a; double b; };
struct Large { long v[4]; };
struct Log { virtual void write(const char*, ...) = 0; };
using Crowded = Large(Pair, double, long, long, long, long, long, Pair, const char*, ...);

#define MANY "idldsdididldsdididld", -1, 0.5, 1L << 40, 1.5f, "s", 2.5, 'a', 3.5, true, 4.5, -9L, 5.5, "t", 6.5, 7, 7.5, 8, 8.5, 9L, 9.5

extern "C" void cpp_call(void (*twice)(const char*, ...), Crowded* crowded, Log* log) {
  twice("");
  twice("ii", 1, 2);
  twice(MANY);
  printf("crowded %ld\n", crowded({1, 20}, 300, 1, 2, 3, 4, 5000, {60000, 7}, MANY).v[3]);
  log->write(MANY);
}

extern "C" void cpp_forward(void (*walk)(const char*, va_list), const char* kinds, ...) {
  va_list list;
  va_start(list, kinds);
  walk(kinds, list);
}

extern "C" long cpp_widen(signed char a, unsigned char b, short c, unsigned short d, bool e) { return a + 3 * b + 5 * c + 7 * d + e; }

volatile long noise = 0x123456789abcdef0;
extern "C" void cpp_narrow(signed char (*byte)(long), unsigned short (*half)(long), long (*sum)(signed char, unsigned short)) {
  printf("narrowed %d %d %ld\n", byte(noise), half(noise), sum(noise, noise));
}

#ifdef ALL_CPP
void walk(const char* kinds, va_list list) {
  for (; *kinds; kinds++) {
    if (*kinds == 'i') printf("%d ", va_arg(list, int));
    if (*kinds == 'l') printf("%ld ", va_arg(list, long));
    if (*kinds == 'd') printf("%g ", va_arg(list, double));
    if (*kinds == 's') printf("%s ", va_arg(list, const char*));
  }
  printf("\n");
}
#define WALK() { va_list list; va_start(list, kinds); walk(kinds, list); }

struct Tagged : virtual Log { void write(const char* kinds, ...) { printf("tag 6: "); WALK() } };
void twice(const char* kinds, ...) { WALK() WALK() }
Large crowded(Pair p, double x, long, long, long, long, long e, Pair q, const char* kinds, ...) {
  WALK()
  return {0, 0, 0, e + q.a + long(x + p.b)};
}

int main() {
  Tagged tagged;
  cpp_call(twice, crowded, &tagged);
  cpp_forward(walk, "didsl", 1.5f, (signed char)-2, 3.5, "four", -5000000000);
  printf("%d %g %s %g %g %g %g %g %g %g %g %g %d\n", 1, 2.0, "3", 4.0, 5.0, 6.0, 7.0, 8.0, 9.0, 10.0, 11.0, 12.0, 13);
  printf("widened %ld\n", cpp_widen(noise, noise, noise, noise, noise < 0));
  cpp_narrow([](long n) -> signed char { return n; }, [](long n) -> unsigned short { return n; },
             [](signed char a, unsigned short b) { return long(a) + b; });
}
#endif
