extern "C" void throws() { throw 1; }
