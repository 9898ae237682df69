#include <cstdio>

struct Error { int code; virtual ~Error() {} };
struct Padding { long bytes; virtual ~Padding() {} };
struct Detail : Padding, Error { Detail(int code) { this->code = code; } };

extern "C" void cxx_throw(int kind) {
  if (kind == 0) throw Detail(3);
  if (kind == 1) throw 4;
  throw 1.5;
}

extern "C" void cxx_catch(void (*function)(int), int kind) {
  try {
    function(kind);
  } catch (Error &error) {
    printf("C++ caught Error %d\n", error.code);
  } catch (int number) {
    printf("C++ caught int %d\n", number);
  } catch (double number) {
    printf("C++ caught double %g\n", number);
  }
}
