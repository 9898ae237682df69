// Game objects asked for their interfaces by casts across the hierarchy, one of them to a virtual base.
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

struct Entity {
    virtual ~Entity() = default;
};

struct Health {
    uint32_t points = 100;
    virtual ~Health() = default;
};

struct Motion {
    uint32_t position = 0, speed = 3;
    virtual ~Motion() = default;
};

struct Wall : Entity {};
struct Crate : Entity, virtual Health {};
struct Arrow : Entity, Motion {};
struct Guard : Motion, Entity, virtual Health {};
struct Captain : Guard {};

Entity* spawn(uint32_t kind) {
    switch (kind) {
    case 0: return new Wall;
    case 1: return new Crate;
    case 2: return new Arrow;
    case 3: return new Guard;
    default: return new Captain;
    }
}

Entity* world[32768];

uint32_t tick(uint32_t damage) {
    uint32_t sum = 0;
    for (uint32_t i = 0; i < 32768; i++) {
        if (auto* motion = dynamic_cast<Motion*>(world[i])) sum += motion->position += motion->speed;
        if (auto* health = dynamic_cast<Health*>(world[i])) sum ^= health->points -= damage;
    }
    return sum;
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    uint32_t rounds = std::atoi(argv[1]);
    bool shuffled = std::atoi(argv[2]) != 0;
    Rng rng(rounds);
    for (uint32_t i = 0; i < 32768; i++) {
        uint32_t draw = rng.next();
        world[i] = spawn((shuffled ? draw : i) % 5);
    }
    uint64_t checksum = 0;
    for (uint32_t round = 0; round < rounds; round++) checksum = checksum * 31 + tick(round);
    std::printf("%lu\n", checksum);
}
