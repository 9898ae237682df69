#include <cctype>
#include <cstdio>

#include "standard.h"

struct Shout : std::streambuf {
  int overflow(int c) override { return std::putchar(std::toupper(c)); }
};

int main() {
  std::string text;
  std::string &(std::string::*append)(const char *) = &std::string::append;
  (text.*append)("hello, world");
  auto size = (text.*&std::string::size)();
  {
    Shout shout;
    std::ostream stream(&shout);
    (stream.write(text.c_str(), size).put(' ') << 42).put('\n');
  }
  const char &(std::string::*at)(std::size_t) const = &std::string::at;
  std::printf("%zu %c\n", size, (text.*at)(7));
  try {
    (text.*at)(99);
    return 1;
  } catch (const std::out_of_range &error) {
    std::printf("caught: %s\n", error.what());
  }
}
