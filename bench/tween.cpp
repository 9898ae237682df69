// Animations: each moves a field, named by a data member pointer, along a curve, named by a method pointer.
#include <cstdint>
#include <cstdio>
#include <cstdlib>

namespace {
using u32 = std::uint32_t;
using u64 = std::uint64_t;

struct Rng {
  u64 state;
  explicit Rng(u64 seed) : state(seed) {}
  u32 next() {
    state = state * 6364136223846793005u + 1442695040888963407u;
    return u32(state >> 33);
  }
};

struct Sprite {
    uint32_t x, y, angle, alpha;
};

struct Tween {
    Sprite* sprite;
    uint32_t Sprite::*property;
    uint32_t (Tween::*curve)(uint32_t) const;
    uint32_t from, range;
    uint32_t linear(uint32_t t) const { return from + (range * t >> 8); }
    uint32_t ease_in(uint32_t t) const { return from + (range * t * t >> 16); }
    uint32_t reverse(uint32_t t) const { return from + (range * (256 - t) >> 8); }
    uint32_t step(uint32_t t) const { return from + (t < 128 ? 0 : range); }
    uint32_t hold(uint32_t) const { return from; }
};

constexpr uint32_t Sprite::*properties[] = {&Sprite::x, &Sprite::y, &Sprite::angle, &Sprite::alpha};
constexpr uint32_t (Tween::*curves[])(uint32_t) const = {&Tween::linear, &Tween::ease_in, &Tween::reverse, &Tween::step, &Tween::hold};

Sprite sprites[256];
Tween tweens[32768];

void start(Tween& tween, uint32_t kind, uint32_t seed) {
    tween = {&sprites[seed % 256], properties[seed / 256 % 4], curves[kind], seed % 1000, seed % 500};
}

uint32_t frame(uint32_t t) {
    for (uint32_t i = 0; i < 32768; i++) {
        Tween& tween = tweens[i];
        tween.sprite->*tween.property = (tween.*tween.curve)(t);
    }
    return sprites[t].x + sprites[t].alpha;
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    uint32_t rounds = std::atoi(argv[1]);
    bool shuffled = std::atoi(argv[2]) != 0;
    Rng rng(rounds);
    for (uint32_t i = 0; i < 32768; i++) {
        uint32_t draw = rng.next();
        start(tweens[i], (shuffled ? draw : i) % 5, rng.next());
    }
    uint64_t checksum = 0;
    for (uint32_t round = 0; round < rounds; round++) checksum = checksum * 31 + frame(round % 256);
    std::printf("%lu\n", checksum);
}
