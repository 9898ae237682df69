// What symbols.pmir defines, in C++.
#include <cstdarg>
#include <map>
#include <ostream>
#include <string>
#include <vector>

namespace geo {
enum Color : unsigned {};
struct Shape {
  struct Edge;
  Shape(const Shape&, Edge*);
  ~Shape();
  Shape& operator+=(const Shape&);
  void operator-() const;
  void operator-(int);
  void operator()(int, ...);
  operator const Shape*() const;
  static void* operator new[](unsigned long);
  static int count;
};
Shape::Shape(const Shape&, Edge*) {}
Shape::~Shape() {}
Shape& Shape::operator+=(const Shape&) { return *this; }
void Shape::operator-() const {}
void Shape::operator-(int) {}
void Shape::operator()(int, ...) {}
Shape::operator const Shape*() const { return this; }
void* Shape::operator new[](unsigned long) { throw; }
int Shape::count;
void operator*(Shape&) {}
void operator*(Shape&, Color) {}
void members(int Shape::*, const int Shape::*, void (Shape::*)(), void (Shape::*)() const, void (*)(), void (Shape::*)(), void (*)()) {}
}  // namespace geo

void scalars(bool, char, signed char, short, int, long, long long, unsigned char, unsigned short, unsigned, unsigned long,
             unsigned long long, float, double, wchar_t, char16_t, char32_t) {}
void arrays(const int (*)[2][3], const int*, int (&&)[3], const char* const*) {}
void many(char************************************************, char************************************************, char*************************************) {}
void formats(const char*, va_list, va_list) {}
int plain;

namespace std {
struct tag { void f(tag*); };
void tag::f(tag*) {}
void touch(tag*, tag*) {}
int level;
}  // namespace std

template <class T, int N> struct Box { struct Lid; void put(T, Box*, Box<T*, -1>*); };
template <> void Box<geo::Shape*, 3>::put(geo::Shape*, Box*, Box<geo::Shape**, -1>*) {}
void lids(Box<geo::Shape*, 3>::Lid*, geo::Shape*) {}
void library(const std::string&, std::vector<std::string>&, std::ostream&, std::map<int, std::string>*) {}
std::string* tagged() { return nullptr; }
std::string* untagged(std::string*) { return nullptr; }
std::string* title;
