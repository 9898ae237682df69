extern "C" int rand() noexcept { return 4; }
