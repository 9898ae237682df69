struct Source { virtual ~Source() {} };
struct Target { virtual ~Target() {} long mark = 7; };
struct Open : virtual Target {};
struct Closed : private virtual Target {};
struct Second : Target {};

struct Found : Open, Closed, Source {};
struct Below : Found {};
struct Hidden : Closed, Source {};
struct Ambiguous : Open, Closed, Second, Source {};
struct HiddenSource : Open, Closed, private Source { Source *source() { return this; } };

extern "C" Source *make(int kind) {
  switch (kind) {
  case 0: return new Found;
  case 1: return new Below;
  case 2: return new Hidden;
  case 3: return new Ambiguous;
  default: return (new HiddenSource)->source();
  }
}
