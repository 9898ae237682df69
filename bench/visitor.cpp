// A document measured by a visitor: two virtual calls for each element.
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

struct Word;
struct Space;
struct Picture;
struct Break;

struct Visitor {
    virtual void word(const Word&) = 0;
    virtual void space(const Space&) = 0;
    virtual void picture(const Picture&) = 0;
    virtual void line_break(const Break&) = 0;
};

struct Element {
    virtual void accept(Visitor&) const = 0;
};

struct Word : Element {
    uint32_t letters;
    explicit Word(uint32_t n) : letters(n) {}
    void accept(Visitor& v) const override { v.word(*this); }
};

struct Space : Element {
    void accept(Visitor& v) const override { v.space(*this); }
};

struct Picture : Element {
    uint32_t width, height;
    Picture(uint32_t w, uint32_t h) : width(w), height(h) {}
    void accept(Visitor& v) const override { v.picture(*this); }
};

struct Break : Element {
    void accept(Visitor& v) const override { v.line_break(*this); }
};

struct Measure : Visitor {
    uint32_t x = 0, y = 0, font;
    explicit Measure(uint32_t f) : font(f) {}
    void word(const Word& w) override { x += w.letters * font; }
    void space(const Space&) override { x += font; }
    void picture(const Picture& p) override { x += p.width; y += p.height; }
    void line_break(const Break&) override { y += x % 16 + font; x = 0; }
};

Element* make(uint32_t kind, uint32_t size) {
    switch (kind) {
    case 0: return new Word(size % 12);
    case 1: return new Space;
    case 2: return new Picture(size % 640, size % 480);
    default: return new Break;
    }
}

Element* document[32768];

uint32_t measure(uint32_t font) {
    Measure m(font);
    for (uint32_t i = 0; i < 32768; i++) document[i]->accept(m);
    return m.x + m.y;
}

}  // namespace

int main(int argc, char** argv) {
    if (argc != 3) return 2;
    uint32_t rounds = std::atoi(argv[1]);
    bool shuffled = std::atoi(argv[2]) != 0;
    Rng rng(rounds);
    for (uint32_t i = 0; i < 32768; i++) {
        uint32_t draw = rng.next();
        document[i] = make((shuffled ? draw : i) % 4, rng.next());
    }
    uint64_t checksum = 0;
    for (uint32_t round = 0; round < rounds; round++) checksum = checksum * 31 + measure(round);
    std::printf("%lu\n", checksum);
}
