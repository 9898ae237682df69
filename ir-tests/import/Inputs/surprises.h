// Declarations that mean more than they show.
#include <cstdlib>
#include <string>
#include <type_traits>

inline std::string greeting = "built before any global that follows";
inline unsigned long greeting_size() { return greeting.size(); }

struct Buffer {
  int *value;
  Buffer() : value(new int(1)) {}
  Buffer(const Buffer &other, int more = 10) : value(new int(*other.value + more)) {}
  ~Buffer() { delete value; }
};

constexpr int square(int x) { return std::is_constant_evaluated() ? x * x : -1; }
constexpr int nine = square(3);
struct Squares { static constexpr int sixteen = square(4); };

struct Defaulted { Defaulted() = default; int i; char c; };
struct InTail : Defaulted { char tag; };
struct AfterTail : Defaulted { int tag; };
struct Nothing {};
struct Overlapping { [[no_unique_address]] Nothing nothing; int i; char c; };
struct InOverlappingTail : Overlapping { char tag; };

struct Pooled { template <class... A> static void *operator new(size_t size, A...) { return malloc(size); } };
struct Destroying { static void operator delete(Destroying *, std::destroying_delete_t); };
struct MayThrow { protected: ~MayThrow() noexcept(sizeof(int) == 8); };
struct alignas(16) Aligned { alignas(8) long a; long b; };

struct Interface { virtual ~Interface() = default; virtual int get() = 0; int initialised = 5; };
struct Root { virtual ~Root() {} };
struct Shares : virtual Root {};

struct Overloaded { int which; Overloaded(volatile int *) : which(1) {} Overloaded(int *) : which(2) {} };
namespace nested { namespace { constexpr int which = 1; } constexpr int which = 2; }

inline int allocated_by;
struct First { static void *operator new(size_t size) { return allocated_by = 1, malloc(size); } };
struct Second : First { static void *operator new(size_t size) { return allocated_by = 2, malloc(size); } };
struct UsesFirst : Second { using First::operator new; };
struct MayFail { static void *operator new(size_t) noexcept(sizeof(int) == 4); };

struct Giver { int given; Giver() : given(6) {} Giver(int) {} };
struct Heir : Giver { using Giver::Giver; Heir(const char *) {} };
template <class B> struct HeirOf : B { using B::B; HeirOf(const char *) {} };
typedef HeirOf<Giver> GiversHeir;

inline int referred = 4;
inline int &reference = referred;
struct Refers { static inline int &late = *new int(8); protected: static inline int kept = 12; };
