struct alignas(32) Empty {};
#pragma pack(push, 2)
struct Six { int i; short s; };
#pragma pack(pop)
struct Pair { Six both[2]; };

long after_empty(Empty, long, long, long, long, long, long, long last) { return last; }
long after_pair(Pair, long last) { return last; }
