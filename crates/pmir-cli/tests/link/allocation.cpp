#include <new>
extern "C" int printf(const char*, ...);
using std::size_t, std::align_val_t;

alignas(64) static char heap[1 << 16];
static size_t used;
static long at(const void* p) { return static_cast<const char*>(p) - heap; }

static void* take(const char* what, size_t size, size_t align = 0) {
  char* block = heap + used;
  used += (size + 64) / 64 * 64;
  printf("%s of %zu, align %zu, at %ld\n", what, size, align, at(block));
  return block;
}

void* operator new(size_t size) { return take("new", size); }
// For a bad length, a compiler may ask for all of memory and leave the throwing to the operator.
void* operator new[](size_t size) { return size == size_t(-1) ? throw std::bad_array_new_length() : take("new[]", size); }
void* operator new(size_t size, align_val_t align) { return take("new", size, size_t(align)); }
void* operator new[](size_t size, align_val_t align) { return take("new[]", size, size_t(align)); }
// A compiler may choose whether to give the global operators a size; libstdc++'s sized ones call these.
void operator delete(void* p) noexcept { printf("delete at %ld\n", at(p)); }
void operator delete[](void* p) noexcept { printf("delete[] at %ld\n", at(p)); }
void operator delete(void* p, align_val_t align) noexcept { printf("delete at %ld, align %zu\n", at(p), size_t(align)); }
void operator delete[](void* p, align_val_t align) noexcept { printf("delete[] at %ld, align %zu\n", at(p), size_t(align)); }

struct Trivial { int n; };
struct Counted { unsigned char n; ~Counted(); };
struct Wide { alignas(64) int n; ~Wide(); };
struct WideTrivial { alignas(32) int n; };
struct Pooled {
  long n;
  virtual ~Pooled();
  static void* operator new(size_t);
  static void operator delete(void*, size_t);
  static void* operator new[](size_t);
  static void operator delete[](void*);
};
struct Sized { short n; static void operator delete[](void*, size_t); };
struct Front { virtual void f() {} };
struct Heir : Front, Pooled { long more[5]; };
struct Nested { Counted rows[2][2]; };
struct Fragile : Pooled { Fragile(); };

Counted::~Counted() { printf("~%ld ", at(this)); }
Wide::~Wide() { printf("~%ld ", at(this)); }
Pooled::~Pooled() { printf("~%ld ", at(this)); }
void* Pooled::operator new(size_t size) { return take("Pooled::new", size); }
void* Pooled::operator new[](size_t size) { return take("Pooled::new[]", size); }
void Pooled::operator delete(void* p, size_t size) { printf("Pooled::delete of %zu at %ld\n", size, at(p)); }
void Pooled::operator delete[](void* p) { printf("Pooled::delete[] at %ld\n", at(p)); }
void Sized::operator delete[](void* p, size_t size) { printf("Sized::delete[] of %zu at %ld\n", size, at(p)); }
Fragile::Fragile() {
  static int built;
  if (++built >= 3) throw built;
}

template <class T, class One = T> void make(void**& next, int count = 3) {
  *next++ = static_cast<One*>(new T);
  *next++ = new T[count];
}
template <class T, class One = T> void release(void**& next) {
  delete static_cast<One*>(*next++);
  delete[] static_cast<T*>(*next++);
}

extern "C" void cpp_make_all(void** all) {
  make<Trivial>(all), make<Counted>(all), make<Wide>(all), make<WideTrivial>(all);
  make<Pooled>(all, 0), make<Sized>(all), make<Heir, Pooled>(all), make<Nested>(all);
}
extern "C" void cpp_free_all(void** all) {
  release<Trivial>(all), release<Counted>(all), release<Wide>(all), release<WideTrivial>(all);
  release<Pooled>(all), release<Sized>(all), release<Heir, Pooled>(all), release<Nested>(all);
}
extern "C" void cpp_attempt(void (*f)(long), long n) {
  try { f(n); }
  catch (int built) { printf("constructor %d threw\n", built); }
  catch (std::bad_array_new_length&) { printf("bad length\n"); }
}

#ifdef ALL_CPP
int main() {
  void* all[16];
  for (int round = 0; round < 2; round++) cpp_make_all(all), cpp_free_all(all);
  cpp_attempt([](long n) { new Fragile[n]; }, 5);
  cpp_attempt([](long) { new Fragile; }, 0);
  cpp_attempt([](long n) { new Nested[n]; }, -1);
  cpp_attempt([](long n) { new Nested[n]; }, 0x4000000000000000);
}
#endif
