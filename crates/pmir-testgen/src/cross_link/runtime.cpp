// The runtime of the cross-link programs: trace output, a bump allocator whose addresses are reproducible, and a
// countdown that injects an exception.
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <sys/wait.h>
#include <typeinfo>
#include <unistd.h>

struct Dial { long x, y; long plain(); virtual long turn(); };
long Dial::plain() { return x; }
long Dial::turn() { return y; }

namespace {
alignas(4096) char heap[1 << 24];
size_t heap_used;
long countdown, exception_kind, pause_depth;

// Each block is preceded by its size.
void* allocate(size_t size, size_t align) {
  heap_used = (heap_used + sizeof size + align - 1) / align * align;
  char* block = heap + heap_used;
  if ((heap_used += size) > sizeof heap) abort();
  memcpy(block - sizeof size, &size, sizeof size);
  printf("new %zu at %td\n", size, block - heap);
  return memset(block, 0xab, size);
}

// A `size` of 0 means an unsized `delete`. Each compiler may choose either form, so both print the same trace.
void deallocate(void* block, size_t size, size_t align) {
  size_t allocated_size = static_cast<size_t*>(block)[-1];
  printf("delete %zu at %td, align %zu\n", size ? size : allocated_size, static_cast<char*>(block) - heap, align);
  memset(block, 0xdd, allocated_size);
}
}

#define ALLOCATOR(new, delete) \
  void* operator new(size_t size) { return allocate(size, 16); } \
  void* operator new(size_t size, std::align_val_t align) { return allocate(size, size_t(align)); } \
  void operator delete(void* p) noexcept { deallocate(p, 0, 0); } \
  void operator delete(void* p, size_t size) noexcept { deallocate(p, size, 0); } \
  void operator delete(void* p, std::align_val_t align) noexcept { deallocate(p, 0, size_t(align)); } \
  void operator delete(void* p, size_t size, std::align_val_t align) noexcept { deallocate(p, size, size_t(align)); }
ALLOCATOR(new, delete)
ALLOCATOR(new[], delete[])

extern "C" {
void note(const char* label, long value) { printf("%s %ld\n", label, value); }

void note_address(const char* label, const void* p) {
  size_t offset = reinterpret_cast<size_t>(p) - reinterpret_cast<size_t>(heap);
  if (offset < sizeof heap) printf("%s at %zu\n", label, offset);
  else printf("%s %s\n", label, p ? "off the heap" : "null");
}

void note_type(const char* label, const void* type) { printf("%s %s\n", label, static_cast<const std::type_info*>(type)->name()); }

// Starts the countdown: the `step_count`th next call of `step` returns `kind`.
void light(long step_count, long kind) { countdown = step_count, exception_kind = kind; }

// Pauses or resumes the countdown, because destructors must not throw.
void shield(long change) { pause_depth += change; }

// Advances the countdown, and returns the kind of exception to throw now, or 0.
long step() { return !pause_depth && countdown && !--countdown ? exception_kind : 0; }

// Runs `program` in a child process, so that a crash does not affect the other programs.
void run(long seed, void (*program)()) {
  setvbuf(stdout, nullptr, _IOLBF, 0);
  printf("program %ld\n", seed);
  int status;
  if (fork() == 0) alarm(60), program(), _exit(0);
  wait(&status);
  printf("status %d\n", status);
}
}
