#include <ostream>
#include <stdexcept>
#include <streambuf>
#include <string>

using Buffer = std::streambuf;
using Stream = std::ostream;
using String = std::string;
using OutOfRange = std::out_of_range;
