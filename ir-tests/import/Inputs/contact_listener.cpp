#include <box2d/box2d.h>
#include <cstdio>

struct Listener : b2ContactListener {
  int step;
  void BeginContact(b2Contact *contact) override {
    std::printf("step %d: begin at height %.3f\n", step, contact->GetFixtureB()->GetBody()->GetPosition().y);
  }
  void EndContact(b2Contact *) override { std::printf("step %d: end\n", step); }
};

int main() {
  auto world = new b2World(b2Vec2(0, -10));
  Listener listener;
  world->SetContactListener(&listener);

  b2BodyDef definition;
  b2PolygonShape box;
  box.SetAsBox(10, 1);
  world->CreateBody(&definition)->CreateFixture(&box, 0);

  definition.type = b2_dynamicBody;
  definition.position.Set(0, 4);
  b2CircleShape circle;
  circle.m_radius = 0.5;
  world->CreateBody(&definition)->CreateFixture(&circle, 1)->SetRestitution(0.5);
  for (listener.step = 0; listener.step < 120; listener.step++) world->Step(0.015625, 8, 3);
  delete world;
}
