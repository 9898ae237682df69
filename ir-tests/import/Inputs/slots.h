// Virtual methods whose C++ signatures the IR cannot spell, or cannot tell apart.
#pragma once

struct Wide { long double value; };

struct Base {
  virtual ~Base() {}
  virtual int wide(long double x) { return int(x); }
  virtual int opaque(Wide) { return 1; }
  virtual int pointer(int *) { return 2; }
  virtual int pointer(volatile int *) { return 3; }
  virtual int value() & { return 4; }
  virtual int value() && { return 5; }
  virtual int only_volatile() volatile { return 6; }
  virtual operator int() const { return 7; }
  virtual operator long() const { return 8; }
  virtual int last() { return 9; }
  int all() {
    int i;
    volatile int v;
    return wide(100) + opaque({}) + pointer(&i) + pointer(&v) + value() + static_cast<Base &&>(*this).value() +
           only_volatile() + operator int() + operator long() + last() + guarded() + hidden();
  }

protected:
  virtual int guarded() { return 10; }

private:
  virtual int hidden() { return 11; }
};

struct Other { virtual int other() { return 0; } };

struct Derived : Other, Base {
  int wide(long double x) override { return int(x) * 10; }
  int pointer(volatile int *) override { return 30; }
  // It overrides nothing.
  int only_volatile() { return -1; }
};
