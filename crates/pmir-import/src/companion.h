// Explicit instantiations do the work, because their arguments may name private types and members.
#pragma GCC diagnostic ignored "-Wdeprecated-declarations"
#pragma GCC diagnostic ignored "-Wignored-attributes"
#pragma GCC diagnostic ignored "-Wunused-result"
#ifdef __clang__
#pragma clang diagnostic ignored "-Weverything"
#define PMIR_KEEP __attribute__((noinline, optnone))
#else
// A specialised copy of a function would take the place of the function itself.
#pragma GCC optimize("no-ipa-cp", "no-ipa-sra")
#define PMIR_KEEP __attribute__((noinline, optimize("O0")))
#endif

// Nothing here ever runs: it only refers to functions, so that the compiler emits them.
struct pmir_place;
inline void *operator new(decltype(sizeof 0), pmir_place *at) { return at; }
inline void operator delete(void *, pmir_place *) {}

template <class T> using pmir_id = T;

template <class T> struct pmir_source { static T (*volatile pmir_make)(); };
template <class T> T (*volatile pmir_source<T>::pmir_make)();
#define PMIR_ANY(...) pmir_source<__VA_ARGS__>::pmir_make()

template <class T, T *p> struct pmir_address { static T *value; };
template <class T, T *p> T *pmir_address<T, p>::value = p;
template <class C, class F, F C::*m> struct pmir_method { static F C::*value; };
template <class C, class F, F C::*m> F C::*pmir_method<C, F, m>::value = m;

template <class C, class F> struct pmir_construction;
template <class C, class... A> struct pmir_construction<C, void(A...)> {
  PMIR_KEEP static void pmir_emit() { ::new (PMIR_ANY(pmir_place *)) C(PMIR_ANY(A)...); }
};
template <class C> struct pmir_destruction {
  PMIR_KEEP static void pmir_emit() { PMIR_ANY(C *)->C::~C(); }
};
// These two are abstract, so that they need not construct virtual bases.
template <class C, class F> struct pmir_base_construction;
template <class C, class... A> struct pmir_base_construction<C, void(A...)> : C {
  PMIR_KEEP pmir_base_construction() : C(PMIR_ANY(A)...) {}
  virtual void pmir_abstract() = 0;
};
template <class C> struct pmir_subclass : C {
  PMIR_KEEP ~pmir_subclass() {}
  virtual void pmir_abstract() = 0;
};

// Makes a call, perhaps with an object of the given class. It is expanded among the headers' macros.
#define PMIR_CALL(name, ...)                                                       \
  template <class, class, class> struct name;                                      \
  template <class pmir_class, class pmir_object, class... pmir_params>             \
  struct name<pmir_class, pmir_object, void(pmir_params...)> {                     \
    PMIR_KEEP static void pmir_emit() { __VA_ARGS__(PMIR_ANY(pmir_params)...); }   \
  };
