// The equivalent of crates/pmir/examples/many_modules.rs on LLVM's ORC, with the same arguments and output.
// One LLJIT serves every module, and a resource tracker frees each. The level `default` is LLJIT's default configuration:
// the optimising code generator, and no IR passes.
#include <cstdio>
#include <fstream>
#include <string>

#include <llvm/ExecutionEngine/Orc/AbsoluteSymbols.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/IR/IRBuilder.h>
#include <llvm/Passes/PassBuilder.h>
#include <llvm/Support/TargetSelect.h>

using namespace llvm;

static ExitOnError check;

static long host(long x) { return x * x; }

static std::unique_ptr<Module> build(LLVMContext &context, long seed) {
  auto module = std::make_unique<Module>("mix", context);
  IRBuilder<> b(context);
  auto *i64 = b.getInt64Ty();
  auto *type = FunctionType::get(i64, {i64}, false);
  auto *callee = Function::Create(type, Function::ExternalLinkage, "host", *module);
  auto *mix = Function::Create(type, Function::ExternalLinkage, "mix", *module);
  auto block = [&] { return BasicBlock::Create(context, "", mix); };
  auto *entry = block(), *again = block(), *odd = block(), *join = block(), *done = block();
  b.SetInsertPoint(entry);
  b.CreateBr(again);

  b.SetInsertPoint(again);
  auto *sum = b.CreatePHI(i64, 2), *i = b.CreatePHI(i64, 2);
  b.CreateCondBr(b.CreateICmpNE(b.CreateAnd(i, 1), b.getInt64(0)), odd, join);

  b.SetInsertPoint(odd);
  auto *called = b.CreateCall(callee, {i});
  b.CreateBr(join);

  b.SetInsertPoint(join);
  auto *term = b.CreatePHI(i64, 2);
  auto *mixed = b.CreateAdd(b.CreateMul(sum, b.getInt64(31)), term), *next = b.CreateAdd(i, b.getInt64(1));
  b.CreateCondBr(b.CreateICmpSLT(next, mix->getArg(0)), again, done);

  b.SetInsertPoint(done);
  b.CreateRet(mixed);
  sum->addIncoming(b.getInt64(seed), entry);
  sum->addIncoming(mixed, join);
  i->addIncoming(b.getInt64(0), entry);
  i->addIncoming(next, join);
  term->addIncoming(i, again);
  term->addIncoming(called, odd);
  return module;
}

static void optimise(Module &module) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager graphs;
  ModuleAnalysisManager modules;
  PassBuilder passes;
  passes.registerModuleAnalyses(modules);
  passes.registerCGSCCAnalyses(graphs);
  passes.registerFunctionAnalyses(functions);
  passes.registerLoopAnalyses(loops);
  passes.crossRegisterProxies(loops, functions, graphs, modules);
  passes.buildPerModuleDefaultPipeline(OptimizationLevel::O2).run(module, modules);
}

static long resident_kib() {
  std::ifstream status("/proc/self/status");
  std::string word;
  long kib = 0;
  while (status >> word && word != "VmRSS:") {}
  status >> kib;
  return kib;
}

int main(int argc, char **argv) {
  if (argc != 3) return std::fputs("usage: orc COUNT O0|default|O2\n", stderr), 2;
  long count = std::stol(argv[1]), total = 0, early = 0;
  std::string level = argv[2];
  InitializeNativeTarget();
  InitializeNativeTargetAsmPrinter();
  auto machine = check(orc::JITTargetMachineBuilder::detectHost());
  machine.setCodeGenOptLevel(level == "O0" ? CodeGenOptLevel::None : CodeGenOptLevel::Default);
  auto jit = check(orc::LLJITBuilder().setJITTargetMachineBuilder(machine).create());
  auto &library = jit->getMainJITDylib();
  check(library.define(orc::absoluteSymbols(
      {{jit->mangleAndIntern("host"), {orc::ExecutorAddr::fromPtr(host), JITSymbolFlags::Exported}}})));

  for (long seed = 0; seed < count; seed++) {
    auto context = std::make_unique<LLVMContext>();
    auto module = build(*context, seed);
    if (level == "O2") optimise(*module);
    auto tracker = library.createResourceTracker();
    check(jit->addIRModule(tracker, {std::move(module), std::move(context)}));
    total += check(jit->lookup("mix")).toPtr<long(long)>()(5);
    check(tracker->remove());
    if (seed == count / 10) early = resident_kib();
  }
  std::printf("%ld %ld %ld\n", early, resident_kib(), total);
}
