// Prints which bits of `scratch` are set, and clears them.
extern "C" int printf(const char*, ...);

alignas(64) unsigned char scratch[1 << 20];

extern "C" void report(const char* name, unsigned long size) {
  long first = -1, count = 0;
  for (unsigned long bit = 0; bit < size * 8; bit++)
    if (scratch[bit / 8] >> bit % 8 & 1 && count++ == 0) first = bit;
  __builtin_memset(scratch, 0, size);
  printf("%s %ld bits from %ld\n", name, count, first);
}
