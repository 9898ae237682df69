#include <typeinfo>
extern "C" int printf(const char*, ...);

struct Failure {};
struct Shape { int sides; int count() { return 1; } virtual int corners() { return 0; } };
struct Square : virtual Shape { int corners() { return 4; } };
struct Counter {
  int n;
  Counter(int start) : n(start) { printf("Counter %d\n", start); }
  ~Counter() { printf("~Counter %d\n", n); }
};

inline int twice(int x) { return x + x; }
inline int attempts = 0;
inline Counter total(500);
__thread int cpp_local = 30;
extern __thread int pmir_local;

inline int first() {
  if (++attempts == 1) throw Failure();
  return 10;
}

inline int next() {
  static Counter counter(first());
  return ++counter.n;
}

extern "C" int cpp_next() { return total.n++, next(); }
extern "C" int cpp_bump_local() { return pmir_local++, cpp_local; }

extern "C" void cpp_compare(int (*f)(int), int (Shape::*m)(), const void* square, const void* pointer, Shape* shape, int* n) {
  Square own;
  bool same_vptr = __builtin_memcmp(shape, static_cast<Shape*>(&own), sizeof(void*)) == 0;
  printf("function %d, method %d, RTTI %d %d, vtable %d, variable %d, corners %d\n", f == twice, m == &Shape::count,
         square == &typeid(Square), pointer == &typeid(Shape*), same_vptr, n == &attempts, shape->corners());
}

#ifdef ALL_CPP
__thread int pmir_local = 40;

int main() {
  Square square;
  cpp_compare(twice, &Shape::count, &typeid(Square), &typeid(Shape*), &square, &attempts);
  try { next(); } catch (...) {}
  int n[] = {cpp_next(), next(), cpp_next(), next()};
  printf("next %d %d %d %d\n", n[0], n[1], n[2], n[3]);
  printf("attempts %d, total %d\n", attempts, total.n);
  cpp_local += 5;
  int local = cpp_bump_local();
  printf("thread-locals %d %d\n", local, pmir_local);
}
#endif
