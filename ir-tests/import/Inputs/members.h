// Code that no library holds.
#pragma once
#include <cstdarg>
#include <cstdio>
#include <map>
#include <memory>
#include <string>
#include <vector>

namespace lib {

enum class Color : unsigned char { Red = 1, Blue = 200 };
enum { Answer = -42 };
constexpr double half = 0.5;
inline int counter = 5;

inline int twice(int x) { return 2 * x; }
inline long twice(long x) { return 200 * x; }
static inline int thrice(int x) { return 3 * x; }
inline int format(const char *text, va_list list) { return std::vprintf(text, list); }
[[gnu::abi_tag("v2")]] inline std::string greeting() { return "hello"; }

// Every special member is implicit, and none is trivial.
struct Settings {
  int width = 80;
  std::string name = "default";
};

struct Point {
  Point() = default;
  Point(int x, int y) : x(x), y(y) {}
  friend Point operator+(Point a, Point b) { return {a.x + b.x, a.y + b.y}; }
  static constexpr int dimensions = 2;
  int x, y;
};

class Handle {
  struct Secret { int value; };
  Secret secret;
  int unused() { return 0; }

protected:
  int peek(int) const { return secret.value; }
  int peek(long) const { return -1; }

public:
  explicit Handle(int value = 7) : secret{value} {}
  Handle(const Handle &) = delete;
  const Secret *get() const { return &secret; }
};
inline int read(Handle handle) { return handle.get()->value; }

struct Shared { explicit Shared(int id) : id(id) {} virtual ~Shared() { std::printf("~Shared %d\n", id); } int id; };
struct Sharer : virtual Shared { Sharer() : Shared(1) {} ~Sharer() { std::puts("~Sharer"); } };

template <class T> struct Box {
  T value;
  static const int limit = 9;
  virtual ~Box() {}
  virtual T get() const { return value; }
  int broken() { return value.no_such_member(); }
};
using IntBox = Box<int>;

std::vector<int> numbers();
using Owners = std::vector<std::unique_ptr<int>>;
using Ages = std::map<std::string, int>;

}  // namespace lib
