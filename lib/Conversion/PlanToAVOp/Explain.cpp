//===- Explain.cpp - The plan in a few lines ------------------------------===//

#include "Explain.h"

#include "cel/Dialect/Plan/Analysis/Layout.h"

#include "cel/Dialect/AVOp/IR/AVOp.h"
#include "cel/Dialect/Plan/Analysis/Cost.h"
#include "llvm/Support/Format.h"
#include "llvm/Support/FormatVariadic.h"

using namespace mlir;
using namespace mlir::plan;

static std::string formatBytes(int64_t bytes) {
  if (bytes < 1 << 20)
    return llvm::formatv("{0} KiB", llvm::divideCeilSigned(bytes, 1 << 10));
  return llvm::formatv("{0:f1} MiB", static_cast<double>(bytes) / (1 << 20));
}

static void describe(Operation *op, raw_ostream &os) {
  if (auto loop = dyn_cast<LoopOp>(op)) {
    os << " for " << loop.getTrips()
       << (loop.getSliding() ? " sliding {" : " {");
    for (Operation &inner : *loop.getBody())
      describe(&inner, os);
    os << " }";
  } else if (auto stage = dyn_cast<StageOp>(op)) {
    SmallVector<std::string> words;
    for (const Transform &transform : getTransforms(stage))
      words.push_back(llvm::formatv("{0}{1}", transform.inverse ? "ift" : "ft",
                                    stage.getShape()[transform.getAxis()]));
    if (words.empty())
      words.emplace_back(hasRegisterTile(stage)                      ? "tile"
                         : stage.getKind() == StageKind::contraction ? "map"
                         : stage.getKind() == StageKind::map && isCopy(stage)
                             ? "copy"
                             : stringifyEnum(stage.getKind()));
    if (!stage.getOps<SearchOp>().empty())
      words.emplace_back("search");
    if (!stage.getOps<cel::InterpolateOp>().empty())
      words.emplace_back("interpolate");
    if (stage.getKind() != StageKind::scatter &&
        !stage.getOps<AccumulateOp>().empty())
      words.emplace_back("sum");
    os << " " << llvm::join(words, "+");
  }
}

/// Bytes of shared buffers that all calls of a kernel touch, counting a buffer
/// again for each trip of an outer loop that does not divide it.
static int64_t getTraffic(const Kernel &kernel) {
  int64_t traffic = 0;
  for (const auto &[buffer, accesses] : kernel.buffers) {
    int64_t bytes = getBytes(buffer);
    for (LoopOp loop : kernel.outerLoops)
      if (accesses.front().getAxisTiledBy(loop) == noAxis)
        bytes *= loop.getTrips();
    traffic += bytes;
  }
  return traffic;
}

/// As FFTW counts them for a transform, and by their cost for functions.
static double countFlops(Operation *op) {
  if (isa<WriteOp, ReadOp, TableOp, cel::TakeOp>(op) || cel::isView(op))
    return 0;
  if (isa<AccumulateOp, cel::ReduceOp>(op))
    return static_cast<double>(getSize(op->getOperand(0)) *
                               getParts(op->getOperand(0)));
  Value result = op->getResult(0);
  double each = getCost(op);
  if (auto transform = Transform::match(op))
    each = 5 * std::log2(getShape(result)[transform->getAxis()]);
  else if (isa<cel::MulOp, cel::StrongMulOp>(op) && cel::isComplex(result))
    each = 6;
  return each * static_cast<double>(getSize(result));
}

/// The code cache ignores lines and files, so a caller that wants them names
/// its locations, as `#3`, and puts the lines in their place.
static void describeWork(const Kernel &kernel, raw_ostream &os) {
  double flops = 0;
  std::set<StringRef> names;
  kernel.root->walk([&](StageOp stage) {
    for (Operation &op : *stage.getBody()) {
      flops += countFlops(&op);
      if (auto named = dyn_cast<NameLoc>(op.getLoc());
          named && named.getName().strref().starts_with("#") &&
          (countFlops(&op) > 0 || isa<WriteOp>(op)))
        names.insert(named.getName());
    }
  });
  os << llvm::format(", %.3g flops", flops);
  if (!names.empty())
    os << "; at " << llvm::join(names, " ");
}

static void describe(const Kernel &kernel, raw_ostream &os) {
  os << "  " << kernel.name.getValue() << ":";
  for (LoopOp loop : kernel.outerLoops)
    os << " " << loop.getTrips() << " x";
  describe(kernel.root, os);
  StringRef unit = kernel.threads > 0 ? "block" : "call";
  os << "; " << kernel.calls << " " << unit << (kernel.calls == 1 ? "" : "s");
  if (kernel.threads > 0)
    os << " of " << kernel.threads << " threads";
  os << ", up to " << formatBytes(getTraffic(kernel)) << " moved";
  if (kernel.localBytes > 0)
    os << ", " << formatBytes(kernel.localBytes) << " for each "
       << (kernel.threads > 0 ? "block" : "core");
  describeWork(kernel, os);
  os << "\n";
}

std::string plan::explain(func::FuncOp function, ArrayRef<Kernel> kernels) {
  std::string text;
  llvm::raw_string_ostream os(text);
  int64_t transformed[2] = {};
  for (bool prepares : {true, false}) {
    StringRef title = prepares ? "prepare, once for each binding:\n"
                               : "evaluate, on each call:\n";
    for (const Kernel &kernel : kernels) {
      if (static_cast<bool>(kernel.root->getParentOfType<PrepareOp>()) !=
          prepares)
        continue;
      os << std::exchange(title, "");
      describe(kernel, os);
      kernel.root->walk([&](StageOp stage) {
        transformed[prepares] += std::ssize(getTransforms(stage)) *
                                 llvm::product_of(stage.getShape());
      });
    }
  }

  int64_t prepared = 0, temporary = 0;
  auto module = function->getParentOfType<ModuleOp>();
  for (avop::BufferOp buffer : module.getOps<avop::BufferOp>()) {
    auto bytes = static_cast<int64_t>(buffer.getBytes());
    prepared += buffer.getRole() == avop::Role::prepared ? bytes : 0;
    temporary += buffer.getRole() == avop::Role::temporary ? bytes : 0;
  }
  auto pruned = function->getAttrOfType<IntegerAttr>(prunedAttrName);
  os << "buffers: up to " << formatBytes(prepared) << " prepared, "
     << formatBytes(temporary) << " temporary before reuse\n"
     << llvm::formatv("elements through one-axis transforms: {0:N} a call, "
                      "{1:N} in prepare, {2:N} pruned\n",
                      transformed[0], transformed[1],
                      pruned ? pruned.getInt() : 0);
  if (auto note = function->getAttrOfType<StringAttr>(noteAttrName))
    os << note.getValue();
  return text;
}
