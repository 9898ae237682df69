#include <exception>
extern "C" int printf(const char*, ...);
namespace std { [[noreturn]] void __throw_out_of_range(const char*); }

struct Guard { const char* name; Guard(const char*); ~Guard(); };
struct Where { long line; virtual ~Where(); };
struct Error { int code; Error(int); virtual ~Error(); virtual const char* kind() const; };
struct Located : Where, virtual Error { Located(int); const char* kind() const; };
struct Plain { int a; double b; };

Guard::Guard(const char* name) : name(name) {}
Guard::~Guard() { printf("~%s, %d in flight\n", name, std::uncaught_exceptions()); }
Where::~Where() {}
Error::Error(int code) : code(code) {}
Error::~Error() { printf("~Error %d\n", code); }
const char* Error::kind() const { return "error"; }
Located::Located(int code) : Error(code) {}
const char* Located::kind() const { return "located"; }

extern "C" void cpp_throw(int kind) {
  Guard guard("C++ thrower");
  switch (kind) {
    case 0: throw 17;
    case 1: throw Error(18);
    case 2: throw Located(19);
    case 3: throw new Located(20);
    case 4: throw Plain{1, 2.5};
    case 5: throw 1.5;
    default: std::__throw_out_of_range("out of range");
  }
}

extern "C" void cpp_catch(void (*f)(int), int kind) {
  try { Guard guard("C++ catcher"); f(kind); }
  catch (int n) { printf("C++ caught int %d\n", n); }
  catch (Error& e) { printf("C++ caught %s %d\n", e.kind(), e.code); }
  catch (const Error* e) { printf("by pointer: C++ caught %s %d\n", e->kind(), e->code); }
  catch (Plain p) { printf("C++ caught plain %g\n", p.b); }
  catch (std::exception& e) { printf("C++ caught %s\n", e.what()); }
}

extern "C" void cpp_relay(void (*f)(int), int kind) {
  Guard guard("C++ relay");
  try { f(kind); } catch (Where&) { printf("C++ throws it on\n"); throw; }
}

// The exception outlives its first handler.
extern "C" void cpp_defer(void (*f)(int), int kind) {
  std::exception_ptr kept;
  try { f(kind); } catch (...) { kept = std::current_exception(); }
  std::rethrow_exception(kept);
}

#ifdef ALL_CPP
struct Own : Where, virtual Error {
  Own(int code) : Error(code) {}
  ~Own() { printf("~Own\n"); }
  const char* kind() const { return "own"; }
};
struct Failing { Failing() { cpp_throw(0); } };
Own pointed(50);

void pmir_throw(int kind) {
  Guard guard("pmir thrower");
  switch (kind) {
    case 0: throw 7;
    case 1: throw Located(8);
    case 2: throw Own(9);
    case 3: throw &pointed;
    case 4: throw Plain{4, 0.5};
    default: throw Failing();
  }
}

void pmir_catch(void (*f)(int), int kind) {
  try { Guard guard("pmir catcher"); f(kind); }
  catch (int n) { printf("pmir caught int %d\n", n); }
  catch (Error& e) { printf("pmir caught %s %d\n", e.kind(), e.code); }
  catch (Error* e) { printf("by pointer: pmir caught %s %d\n", e->kind(), e->code); }
  catch (Plain& p) { printf("pmir caught plain %g\n", p.b); }
  catch (std::exception& e) { printf("pmir caught %s\n", e.what()); }
  catch (...) { printf("pmir caught something\n"); }
  printf("kept %d %d %g\n", kind * 3, kind + 100, kind * 1.5);
}

void pmir_relay(int kind) {
  try { cpp_relay(pmir_throw, kind); }
  catch (Error& e) { e.code += 1000; throw; }
  catch (int n) { cpp_throw(n); }
}

int main() {
  for (int kind = 0; kind <= 6; kind++) {
    printf("-- %d\n", kind);
    pmir_catch(cpp_throw, kind);
    cpp_catch(pmir_throw, kind);
    cpp_catch(pmir_relay, kind);
    pmir_catch([](int kind) { cpp_defer(pmir_throw, kind); }, kind);
  }
}
#endif
