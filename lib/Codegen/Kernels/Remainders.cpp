//===- Remainders.cpp - A stencil's core, and its edges -------------------===//
//
// The body is first emitted on trial, and each test of bounds that it needs
// narrows the range of a counter. Emitted again with those ranges, it needs
// none. Iterations keep their order, so sums keep their bits.
//
//===----------------------------------------------------------------------===//

#include "Remainders.h"

#include "mlir/Dialect/Affine/IR/AffineOps.h"
#include "mlir/IR/IntegerSet.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace mlir::plan;

/// A larger body is not worth compiling four times.
static constexpr size_t maxSplitOps = 1500;

void IndexBuilder::markEdges(const Index &index, int64_t extent) {
  auto isCounter = [&](auto term) { return atoms[term.first].isAffine; };
  if (!probed || llvm::count_if(index.terms, isCounter) != 1)
    return;
  auto [number, coefficient] = *llvm::find_if(index.terms, isCounter);
  const Atom &atom = atoms[number];
  if (coefficient < 0)
    return markEdges(Index(extent - 1) - index, extent);

  // The core is on the side of each edge that holds the middle of the range.
  auto [low, high] = getRange(index - Index::ofAtom(number) * coefficient);
  int64_t middle = (atom.low + atom.high) / 2;
  Span &core =
      probed->try_emplace(number, Span{atom.low, atom.high + 1}).first->second;
  for (int64_t edge : {int64_t{0}, extent}) {
    int64_t below = llvm::divideCeilSigned(edge - high, coefficient);
    int64_t above = llvm::divideCeilSigned(edge - low, coefficient);
    if (middle < below)
      core.end = std::min(core.end, below);
    else if (middle >= above)
      core.begin = std::max(core.begin, above);
  }
}

Core IndexBuilder::findCore(Span &span, function_ref<void(Index)> body,
                            size_t &numOps) {
  Core core;
  llvm::SaveAndRestore probing(probed, &core);
  unsigned own = atoms.size();
  auto trial = affine::AffineForOp::create(b, span.begin, span.end);
  b.inScope(trial.getBody(), [&] {
    body(wrap(trial.getInductionVar(), span.begin, span.end - 1, true));
  });
  numOps = trial.getBody()->getOperations().size();
  while (atoms.size() > own)
    numbers.erase(atoms.pop_back_val().value);
  trial.erase();

  if (auto found = core.extract(own))
    span = found.mapped();
  std::erase_if(core, [&](const auto &entry) {
    auto [number, inner] = entry;
    return number > own ||
           inner.size() > atoms[number].high - atoms[number].low;
  });
  return core;
}

void IndexBuilder::branch(const Core &core, function_ref<void()> inside,
                          function_ref<void()> outside) {
  if (core.empty())
    return inside();
  SmallVector<Value> counters;
  SmallVector<AffineExpr> limits;
  for (auto [number, span] : core) {
    AffineExpr counter = b.getAffineDimExpr(counters.size());
    counters.push_back(atoms[number].value);
    limits.append({counter - span.begin, span.end - 1 - counter});
  }
  auto test = affine::AffineIfOp::create(
      b,
      IntegerSet::get(counters.size(), 0, limits,
                      SmallVector<bool>(limits.size(), false)),
      counters, /*withElseRegion=*/true);

  SmallVector<Atom> known;
  for (auto [number, span] : core) {
    known.push_back(atoms[number]);
    atoms[number].low = span.begin;
    atoms[number].high = span.end - 1;
  }
  b.inScope(test.getThenBlock(), inside);
  for (auto [number, atom] : llvm::zip(llvm::make_first_range(core), known))
    atoms[number] = atom;
  b.inScope(test.getElseBlock(), outside);
}

static bool isPeeled(Operation *owner) {
  bool peeled = false;
  owner->walk(
      [&](StageOp stage) { peeled |= stage.getPeel().value_or(false); });
  return peeled;
}

void plan::emitPeeledStep(KernelContext &context, StageOp stage,
                          function_ref<void()> body) {
  if (!isPeeled(stage))
    return body();
  Span once{0, 1};
  size_t numOps = 0;
  context.indices.branch(context.indices.findCore(
                             once, [&](const Index &) { body(); }, numOps),
                         body, body);
}

void plan::emitInnermostLoop(KernelContext &context, Operation *owner,
                             int64_t trips, Chunk chunk,
                             function_ref<void(Index)> body) {
  IndexBuilder &indices = context.indices;
  if (!isPeeled(owner))
    return indices.loop({0, trips}, chunk, body);
  // Every copy of the body fetches ahead for itself.
  DenseSet<Value> fetched = context.fetched;
  auto copy = [&](const Index &counter) {
    context.fetched = fetched;
    body(counter);
  };
  auto whole = [&] { indices.loop({0, trips}, chunk, copy); };

  Span span{0, trips};
  size_t numOps = 0;
  Core outer = indices.findCore(span, copy, numOps);
  if (numOps > maxSplitOps || 2 * span.size() <= trips)
    return whole();
  indices.branch(
      outer,
      [&] {
        for (Span part : {Span{0, span.begin}, span, Span{span.end, trips}})
          indices.loop(part, chunk, copy);
      },
      whole);
}
