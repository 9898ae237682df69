inline thread_local int depth = 0;
inline int total = 0;
extern "C" void bump() { ++depth, ++total; }
