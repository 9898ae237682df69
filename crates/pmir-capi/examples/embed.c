/* Uses each part of the C API: diagnostics, layouts, the JIT and objects. It writes the object to argv[1]. */
#include <inttypes.h>
#include <pmir.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char program[] =
    "class Tag { id: i64; flags: u8 : 3; mode: u8 : 4; fn get() -> i64 }\n"
    "class Shape { virtual fn area() -> i64 = 0; virtual fn sides() -> i64 { return 0 } }\n"
    "class Square : Tag, Shape {\n"
    "  side: i64\n"
    "  fn area() -> i64 { return (call @product((load (field %this, Square::side)), (load (field %this, Square::side)))) }\n"
    "}\n"
    "class Shared : virtual Tag {}\n"
    "global @calls: i32 = 0\n"
    "fn @product(i64, i64) -> i64\n"
    "fn @area(%side: i64) -> i64 {\n"
    "  store @calls, (add (load @calls), 1)\n"
    "  %square = construct Square((alloca Square))\n"
    "  store (field %square, Square::side), %side\n"
    "  throw i64((vcall Shape::area((upcast %square : *Shape)))) unwind pad\n"
    "pad(%e: exn):\n"
    "  %area = load (begin_catch %e : *i64)\n"
    "  end_catch\n"
    "  return %area\n"
    "}\n";

static int64_t product(int64_t a, int64_t b) { return a * b; }

static void exit_on_error(PmirError *error) {
  if (!error) return;
  fprintf(stderr, "%s\n", pmir_error_text(error));
  exit(1);
}

static void print_error(PmirError *error) {
  const PmirMessage *message;
  for (size_t index = 0; (message = pmir_error_message(error, index)); index++) {
    if (message->file) printf("%s:%u:%u: ", message->file, message->line, message->column);
    puts(message->text);
  }
  pmir_error_free(error);
}

static PmirError *parse_text(const char *text, PmirModule **module) {
  PmirSource source = {"shapes.pmir", text, strlen(text)};
  return pmir_parse(&source, 1, module);
}

static void print_layouts(const PmirModule *module, const char *target) {
  PmirLayouts *layouts;
  PmirClassLayout square;
  PmirFieldLayout mode;
  PmirBaseLayout tag;
  PmirMemberPointer sides, get;
  PmirBytes vtable;
  uint64_t slot;
  exit_on_error(pmir_layouts_new(module, target, &layouts));
  exit_on_error(pmir_layouts_class(layouts, "Square", &square));
  exit_on_error(pmir_layouts_field(layouts, "Tag::mode", &mode));
  exit_on_error(pmir_layouts_base(layouts, "Shared", "Tag", &tag));
  exit_on_error(pmir_layouts_slot(layouts, "Shape::sides", &slot));
  exit_on_error(pmir_layouts_member_pointer(layouts, "Square", "Shape::sides", &sides));
  exit_on_error(pmir_layouts_member_pointer(layouts, "Square", "Tag::get", &get));
  exit_on_error(pmir_layouts_vtable_symbol(layouts, "Square", &vtable));
  printf("%s: size %" PRIu64 ", mode at %" PRIu64 ".%u, Tag at %" PRId64 " by slot %" PRId64 ", sides in slot %" PRIu64 "\n",
         target, square.size, mode.offset, mode.first_bit, tag.offset, tag.virtual_slot, slot);
  printf("  {%" PRId64 ", %" PRId64 "} {%s, %" PRId64 "} %s\n", sides.words[0], sides.words[1], get.symbol.data,
         get.words[1], vtable.data);
  pmir_bytes_free(get.symbol);
  pmir_bytes_free(vtable);
  pmir_layouts_free(layouts);
}

static void demonstrate_errors(const PmirModule *valid_module) {
  PmirModule *module;
  PmirLayouts *layouts;
  uint64_t slot;
  print_error(parse_text("fn @f() -> u8 { return 256 }\nfn @g() -> i32 { return }", &module));
  print_error(parse_text("\xff", &module));
  print_error(parse_text("", NULL));
  print_error(pmir_layouts_new(NULL, NULL, &layouts));
  exit_on_error(pmir_layouts_new(valid_module, NULL, &layouts));
  print_error(pmir_layouts_slot(layouts, "Tag::get", &slot));
  print_error(pmir_layouts_slot(layouts, NULL, &slot));
  pmir_layouts_free(layouts);
}

/* A shared library's exports may be interposed, so the call of @one is not inlined. */
static void compile_shared_library(void) {
  PmirModule *module;
  PmirCompiled *compiled;
  PmirBytes text;
  exit_on_error(parse_text("fn @one() -> i32 { return 1 }\nfn @forward() -> i32 { return (call @one()) }", &module));
  exit_on_error(pmir_compile_shared(module, NULL, &compiled));
  exit_on_error(pmir_compiled_print(compiled, &text));
  puts(strstr(text.data, "call @one") ? "the interposable call remains" : "the call was inlined");
  pmir_bytes_free(text);
  pmir_compiled_free(compiled);
}

int main(int argc, char **argv) {
  if (argc != 2) return 2;
  PmirModule *module;
  exit_on_error(parse_text(program, &module));
  print_layouts(module, "x86_64-linux-gnu");
  print_layouts(module, "aarch64-linux-gnu");
  demonstrate_errors(module);

  PmirCompiled *compiled;
  PmirOptions options = {.level = 2};
  exit_on_error(pmir_compile(module, &options, &compiled));

  PmirJit *jit;
  PmirFunction area;
  void *calls;
  PmirSymbol symbol = {"product", (const void *)product};
  PmirHost host = {.symbols = &symbol, .symbol_count = 1};
  print_error(pmir_jit_new(compiled, NULL, &jit));
  exit_on_error(pmir_jit_new(compiled, &host, &jit));
  exit_on_error(pmir_jit_function(jit, "@area", &area));
  exit_on_error(pmir_jit_symbol(jit, "calls", &calls));
  int64_t result = ((int64_t (*)(int64_t))area)(7);
  printf("area %" PRId64 " after %d call\n", result, *(int *)calls);
  pmir_jit_free(jit);

  compile_shared_library();

  PmirBytes object;
  exit_on_error(pmir_compiled_object(compiled, &object));
  pmir_compiled_free(compiled);
  FILE *file = fopen(argv[1], "wb");
  int failed = !file || fwrite(object.data, 1, object.length, file) != object.length || fclose(file);
  pmir_bytes_free(object);
  return failed;
}
