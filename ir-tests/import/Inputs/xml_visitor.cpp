#include <cstdio>
#include <tinyxml2.h>

struct Outline : tinyxml2::XMLVisitor {
  int depth = 0, elements = 0;
  bool VisitEnter(const tinyxml2::XMLElement &element, const tinyxml2::XMLAttribute *attribute) override {
    std::printf("%*s<%s", depth, "", element.Name());
    depth += 2;
    elements++;
    for (auto a = attribute; a; a = a->Next()) std::printf(" %s=%d", a->Name(), a->IntValue());
    std::printf(">\n");
    return true;
  }
  bool VisitExit(const tinyxml2::XMLElement &) override {
    depth -= 2;
    return true;
  }
  bool Visit(const tinyxml2::XMLText &text) override {
    std::printf("%*s\"%s\"\n", depth, "", text.Value());
    return true;
  }
};

int main() {
  tinyxml2::XMLDocument document;
  const char *xml = "<shelf><!-- skipped --><book id='1'>Dune</book><book id='2'>Emma</book></shelf>";
  if (document.Parse(xml) != tinyxml2::XML_SUCCESS) return 1;
  auto outline = new Outline;
  tinyxml2::XMLVisitor *visitor = outline;
  document.Accept(visitor);
  std::printf("%d elements\n", outline->elements);
  delete visitor;
}
