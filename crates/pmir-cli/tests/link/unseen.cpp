#include <new>
#include <typeinfo>
extern "C" int printf(const char*, ...);

struct Shape {
  long size = 3;
  Shape(void (*hook)(Shape*)) { if (hook) hook(this); }
  virtual long scale(long n) { return n * size; }
  virtual long only(long n) { return n + 1; }
  long plain(long n) { return n - 1; }
};
struct Square : Shape { Square() : Shape(nullptr) {} long scale(long n) { return n + 40; } };
struct Mixin { virtual long mix() { return 5; } };
struct Shared { long value = 11; };
struct Left : virtual Shared { virtual void left() {} };
using Method = long (Shape::*)(long);
struct Holder { Shape* shape; Method method; long Shape::*field; };

// pmir sees none of these.
struct Circle : Shape {
  Circle(void (*hook)(Shape*) = nullptr) : Shape(hook) {}
  long scale(long n) { return n * n; }
  long only(long n) { return -n; }
  long extra(long n) { return n + 700; }
};
struct Cube : Square { long depth = 9; long only(long n) { return n * depth; } virtual long added(long n) { return n + 800; } };
struct Blend : Mixin, Square { long weight = 13; long scale(long n) { return n + weight; } long mixed(long n) { return n * weight; } };
struct Joined : Left { long gap[3] = {}; Joined() { value = 12; } };

extern "C" Shape* cpp_shape(int kind) { return kind == 0 ? (Shape*)new Circle : kind == 1 ? (Shape*)new Cube : new Blend; }
extern "C" Left* cpp_joined() { return new Joined; }
extern "C" Method cpp_method(int kind) { return kind == 0 ? Method(&Circle::extra) : kind == 1 ? Method(&Cube::added) : Method(&Blend::mixed); }
extern "C" void cpp_rebuild(Shape* shape) { new (shape) Circle; }
extern "C" void cpp_build_heir(void (*hook)(Shape*)) { Circle circle(hook); hook(&circle); }
extern "C" void cpp_patch(Method* table, Holder* holder) {
  table[0] = &Shape::only;
  *holder = {new Blend, Method(&Blend::mixed), static_cast<long Shape::*>(&Blend::weight)};
}

#ifdef ALL_CPP
Method table[2] = {&Shape::plain, &Shape::scale};

void describe(Shape* shape) {
  long by_vtable = 0, by_table = 0;
  for (long i = 0; i < 100; i++) by_vtable += shape->scale(i) + shape->only(i), by_table += (shape->*table[i & 1])(i);
  printf("virtual %ld, table %ld, square %d, exactly %d, mixin %d, top %ld\n", by_vtable, by_table, !!dynamic_cast<Square*>(shape),
         typeid(*shape) == typeid(Square), !!dynamic_cast<Mixin*>(shape), (char*)shape - (char*)dynamic_cast<void*>(shape));
}

void held(Holder* h) { printf("held %ld %ld\n", (h->shape->*h->method)(7), h->shape->*h->field); }

int main() {
  Shape* square = new Square;
  describe(square);
  describe(new Shape(nullptr));
  for (int kind = 0; kind < 3; kind++) {
    Shape* shape = cpp_shape(kind);
    describe(shape);
    printf("methods %ld %ld\n", shape->only(7), (shape->*cpp_method(kind))(7));
  }
  printf("shared %ld %ld\n", (new Left)->value, cpp_joined()->value);
  Holder holder = {square, &Shape::plain, &Shape::size};
  held(&holder);
  cpp_patch(table, &holder);
  held(&holder);
  describe(square);
  cpp_build_heir(describe);
  Shape* local = new Square;
  long before = local->scale(1);
  cpp_rebuild(local);
  printf("rebuilt %ld %ld\n", before, std::launder(local)->scale(1));
}
#endif
