extern "C" int printf(const char*, ...);

struct Loud { const char* name; Loud(); Loud(const char*); ~Loud(); };
struct Pad { long pad; virtual int other() { return 0; } };
struct Dial { int at; int get(); virtual int turn(); };
struct Radio : Pad, Dial { int turn(); };
struct Entry { const char* name; int Radio::*field; int (Radio::*method)(); int* count; };

int cpp_counts[4] = {1, 2, 3, 4};
extern const Entry pmir_table[3];
extern int (Radio::*const cpp_table[2])() = {&Dial::get, &Dial::turn};

// The pmir object comes first in the link.
#ifdef ALL_CPP
int Radio::turn() { return at * 2; }
const Entry pmir_table[3] = {{"get", &Dial::at, &Dial::get, cpp_counts + 2}, {"turn", nullptr, &Radio::turn, cpp_counts + 3}, {}};
Loud zebra("pmir zebra"), row[2], apple("pmir apple");
extern "C" void cpp_late();

int main() {
  cpp_late();
  Radio radio;
  radio.at = 21;
  printf("main %d %d\n", (radio.*cpp_table[0])(), (radio.*cpp_table[1])());
}
#endif

int Dial::get() { return at; }
int Dial::turn() { return -1; }

static int unnamed;
Loud::Loud() : Loud(unnamed++ ? "second element" : "first element") {}
Loud::Loud(const char* name) : name(name) {
  Radio radio;
  radio.at = 5;
  printf("%s:", name);
  for (const Entry& e : pmir_table)
    printf(" %d/%d/%d", e.field ? radio.*e.field : -1, e.method ? (radio.*e.method)() : -1, e.count ? *e.count : -1);
  printf("\n");
}
Loud::~Loud() { printf("~%s\n", name); }

Loud cpp_global("C++ global");
extern "C" void cpp_late() { static Loud late("C++ local static"); }
