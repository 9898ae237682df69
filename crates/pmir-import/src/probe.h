template <int, class> struct __pmir_probe;
template <class> struct __pmir_subject;
template <int __n, class __t> struct __pmir_subject<__pmir_probe<__n, __t>> { typedef __t __type; };
// A class is POD for layout exactly if one that holds it is, and then that one's tail padding counts as data.
template <class __t, bool = __is_polymorphic(__t)> struct __pmir_pod {
  struct __holder { __t __held; alignas(2) char __tail; };
  static const bool __value = __datasizeof(__holder) == sizeof(__holder);
};
template <class __t> struct __pmir_pod<__t, true> { static const bool __value = false; };
// No trait makes Clang declare an abstract class's implicit default constructor, but a subclass does.
template <class __t, bool = __is_abstract(__t) && !__is_final(__t)> struct __pmir_derived {};
template <class __t> struct __pmir_derived<__t, true> : __t { __pmir_derived() = default; };
