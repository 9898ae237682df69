/* The C API of pmir. Generated from crates/pmir-capi/src: `BLESS=1 cargo test --workspace --test c_api`.
 *
 * A function that can fail returns a PmirError, to be freed with pmir_error_free, or NULL on success. Only on success
 * does it write its results. Strings are UTF-8, and NUL-terminated unless a length is given. A NULL for a required
 * argument is an error; any other pointer must be valid. Each *_free accepts NULL. Threads may share any object
 * that they pass as const. */

#ifndef PMIR_H
#define PMIR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// A module that has been lowered and optimised for one target.
typedef struct PmirCompiled PmirCompiled;

// An error, which consists of one or more diagnostics.
typedef struct PmirError PmirError;

// A module's code and data in this process.
typedef struct PmirJit PmirJit;

// The layouts of a module's declarations on one target.
typedef struct PmirLayouts PmirLayouts;

// A verified, target-independent module.
typedef struct PmirModule PmirModule;

// A buffer that the caller owns. A NUL byte follows the contents, so text can be used as a C string.
typedef struct PmirBytes {
  // The contents, to be freed with pmir_bytes_free.
  char *data;
  // The length in bytes, excluding the NUL terminator.
  size_t length;
} PmirBytes;

// One source file of a module.
typedef struct PmirSource {
  // The file name in diagnostics.
  const char *name;
  // The contents, which need no NUL terminator.
  const char *text;
  // The length of `text` in bytes.
  size_t length;
} PmirSource;

// The options of a compilation. A zeroed structure means `-O0` for the host, with no assumption about other code.
typedef struct PmirOptions {
  // A triple such as "aarch64-linux-gnu", or NULL for the host.
  const char *target;
  // The optimisation level: 0, or 1 to 3 to optimise.
  uint32_t level;
  // Whether to emit DWARF line tables, and to register JIT code with a debugger.
  bool debug_info;
  // The names of the only functions that are called from outside. If there are any, the module is a whole program,
  // and the optimiser assumes that it sees every subclass.
  const char *const *roots;
  // The length of `roots`.
  size_t root_count;
} PmirOptions;

// A function or variable of the host that a module declares.
typedef struct PmirSymbol {
  // The symbol name, without an `@`.
  const char *name;
  // The address that the symbol resolves to.
  const void *address;
} PmirSymbol;

// The symbols and libraries that the host provides, in addition to its exported symbols and the C and C++ libraries.
typedef struct PmirHost {
  // Symbols, which take precedence over those of any library.
  const struct PmirSymbol *symbols;
  // The length of `symbols`.
  size_t symbol_count;
  // Shared libraries to load, named as for `dlopen`.
  const char *const *libraries;
  // The length of `libraries`.
  size_t library_count;
} PmirHost;

// A function of any type.
typedef void (*PmirFunction)(void);

// One diagnostic. Its strings live as long as its error.
typedef struct PmirMessage {
  // The message, without its location or source lines.
  const char *text;
  // The labels and help texts, one per line.
  const char *notes;
  // The name of the source file, or NULL if the diagnostic has no location.
  const char *file;
  // The line number, starting at 1.
  uint32_t line;
  // The column number in characters, starting at 1.
  uint32_t column;
} PmirMessage;

// The sizes of a class, in bytes.
typedef struct PmirClassLayout {
  // The value of `sizeof`.
  uint64_t size;
  // The value of `alignof`.
  uint64_t align;
  // The size without reusable tail padding.
  uint64_t data_size;
  // The size as a base, without virtual bases.
  uint64_t base_size;
} PmirClassLayout;

// The position of a field in the class that declares it.
typedef struct PmirFieldLayout {
  // The offset of the field's first byte.
  uint64_t offset;
  // The size of the field's type, in bytes.
  uint64_t size;
  // A bit-field's first bit in that byte, from the least significant.
  uint32_t first_bit;
  // A bit-field's width, or 0.
  uint32_t bit_width;
} PmirFieldLayout;

// The position of a base class subobject in a derived class.
typedef struct PmirBaseLayout {
  // The offset in a complete object of the derived class.
  int64_t offset;
  // 0 if `offset` applies to every object. Otherwise it is the byte offset, from the vtable's address point, of an
  // `int64_t`, and the base's offset is the sum of that and `after_virtual`.
  int64_t virtual_slot;
  // The offset of the base from the virtual base that `virtual_slot` locates.
  int64_t after_virtual;
} PmirBaseLayout;

// The in-memory representation of a member pointer.
typedef struct PmirMemberPointer {
  // 1 for a field, 2 for a method.
  size_t word_count;
  // The words, of which the first `word_count` are valid.
  int64_t words[2];
  // For a non-virtual method, the symbol whose address is the first word; the caller frees it. Otherwise its `data`
  // is NULL.
  struct PmirBytes symbol;
} PmirMemberPointer;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Frees `bytes`.
void pmir_bytes_free(struct PmirBytes bytes);

// Returns the library's version, such as "0.1.0".
const char *pmir_version(void);

// Parses and verifies `count` source files as one module.
struct PmirError *pmir_parse(const struct PmirSource *sources, size_t count, struct PmirModule **out);

// Prints `module` as text, which parses to an equivalent module.
struct PmirError *pmir_module_print(const struct PmirModule *module, struct PmirBytes *out);

// Frees a module that has not been compiled.
void pmir_module_free(struct PmirModule *module);

// Runs the passes. It takes ownership of `module`, even on failure. NULL `options` mean `-O2` for the host.
struct PmirError *pmir_compile(struct PmirModule *module, const struct PmirOptions *options, struct PmirCompiled **out);

// As pmir_compile, for a shared library whose exported functions and globals the dynamic linker may interpose.
// `options` must have no roots.
struct PmirError *pmir_compile_shared(struct PmirModule *module,
                                      const struct PmirOptions *options,
                                      struct PmirCompiled **out);

// Generates a position-independent ELF object.
struct PmirError *pmir_compiled_object(const struct PmirCompiled *compiled, struct PmirBytes *out);

// Prints the optimised module as text.
struct PmirError *pmir_compiled_print(const struct PmirCompiled *compiled, struct PmirBytes *out);

// Frees `compiled`. A PmirJit that was created from it remains valid.
void pmir_compiled_free(struct PmirCompiled *compiled);

// Generates code in memory, and runs the module's startup functions. `host` may be NULL.
struct PmirError *pmir_jit_new(const struct PmirCompiled *compiled, const struct PmirHost *host, struct PmirJit **out);

// Looks up a function by its name in the text form, such as "@main", "C::m" or "C::m[fn(i32)]". Cast the result to the
// function's type, in which a method has `this` as its first parameter.
struct PmirError *pmir_jit_function(const struct PmirJit *jit, const char *name, PmirFunction *out);

// Returns the address of the externally visible function or global `symbol`.
struct PmirError *pmir_jit_symbol(const struct PmirJit *jit, const char *symbol, void **out);

// Destroys the module's globals and frees its code, none of which may be running.
void pmir_jit_free(struct PmirJit *jit);

// Returns the error as the `pmir` command prints it, including source lines. The string lives as long as `error`.
const char *pmir_error_text(const struct PmirError *error);

// Returns the diagnostic at `index`, starting at 0, or NULL if `index` is out of range.
const struct PmirMessage *pmir_error_message(const struct PmirError *error, size_t index);

// Frees `error`.
void pmir_error_free(struct PmirError *error);

// Computes the class layouts for `triple`, or for the host if that is NULL. Free the result before `module` is
// compiled or freed.
struct PmirError *pmir_layouts_new(const struct PmirModule *module, const char *triple, struct PmirLayouts **out);

// Frees `layouts`.
void pmir_layouts_free(struct PmirLayouts *layouts);

// Returns the sizes of the class `name`.
struct PmirError *pmir_layouts_class(const struct PmirLayouts *layouts, const char *name, struct PmirClassLayout *out);

// Returns the position of the field `name`, such as "C::m", in its class.
struct PmirError *pmir_layouts_field(const struct PmirLayouts *layouts, const char *name, struct PmirFieldLayout *out);

// Returns the position of `base` in the class `name`.
struct PmirError *pmir_layouts_base(const struct PmirLayouts *layouts,
                                    const char *name,
                                    const char *base,
                                    struct PmirBaseLayout *out);

// Returns the byte offset of the vtable slot of the method `name` from the address point of its declaring class.
struct PmirError *pmir_layouts_slot(const struct PmirLayouts *layouts, const char *name, uint64_t *out);

// Returns a pointer to `member`, such as "B::m", converted to a pointer to a member of the class `name`.
struct PmirError *pmir_layouts_member_pointer(const struct PmirLayouts *layouts,
                                              const char *name,
                                              const char *member,
                                              struct PmirMemberPointer *out);

// Returns the symbol of the function, method or global `name`. A constructor has two entry points, named
// "C::`ctor.complete`" and "C::`ctor.base`".
struct PmirError *pmir_layouts_symbol(const struct PmirLayouts *layouts, const char *name, struct PmirBytes *out);

// Returns the symbol of the vtable group of the class `name`.
struct PmirError *pmir_layouts_vtable_symbol(const struct PmirLayouts *layouts,
                                             const char *name,
                                             struct PmirBytes *out);

// Returns the symbol of the `std::type_info` of the class `name`.
struct PmirError *pmir_layouts_type_info_symbol(const struct PmirLayouts *layouts,
                                                const char *name,
                                                struct PmirBytes *out);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* PMIR_H */
