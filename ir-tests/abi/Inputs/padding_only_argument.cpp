struct Reserved { int : 3; };
struct Nested { Reserved reserved[3]; };
struct Named { int : 3; int bits : 4; };

extern "C" {
long get_after_padding(long, long, long, long, long, long, Reserved, Nested, long last) { return last; }
long add_after_named(long, long, long, long, long, long, Named named, long last) { return named.bits + last; }
long call_with_padding(long (*callee)(long, long, long, long, long, long, Reserved, long)) {
  return callee(1, 2, 3, 4, 5, 6, Reserved(), 8);
}
}
