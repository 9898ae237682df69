// Classes whose layout depends on something that is easy to miss.
#pragma once

struct Pod { int a; char b; };
struct AfterPod : Pod { char c; };
class Private { int a; char b; public: int get() const { return a; } };
struct AfterPrivate : Private { char c; };
struct Defaulted { Defaulted() = default; Defaulted &operator=(const Defaulted &) = default; int a; char b; };
struct AfterDefaulted : Defaulted { char c; };

struct Bits { unsigned a : 3; int : 0; bool b : 1; long c : 40; };
struct __attribute__((packed)) Packed { char a; int b; };
#pragma pack(push, 2)
struct Pragma { char a; long b; int c : 20; int d : 20; };
#pragma pack(pop)
typedef int LooseInt __attribute__((aligned(2)));
struct alignas(32) Aligned { char a; alignas(8) char b; char c; LooseInt d; };
struct Empty {};
struct Overlap { [[no_unique_address]] Empty e; int a; };
struct Anonymous { int tag; union { int i; struct { float x, y; }; }; };
struct Wide { char a; long double b; __int128 c; };
struct Flexible { int count; char data[]; };
struct Refers { char a; char &b; int Pod::*c; int (Private::*d)() const; void (*e)(int, ...); };

struct Root { virtual ~Root(); int r; };
struct Left : virtual Root { int l; };
struct Right : virtual Root { int r2; };
struct Diamond : Left, Right { char d; };

Wide by_value(Wide);
void by_pointer(Wide *, long double *);
