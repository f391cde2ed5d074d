//===- Footprints.cpp - Proves that kernels keep to their boxes -----------===//
//
// An address is in a box if it is in the box's hull and, modulo the outermost
// stride, in the first row; and so on inwards. Reducing a form's coefficients
// by any multiples of the stride gives a form that is congruent to it, so the
// choice of multiples below can lose a proof, but never make a false one.
//
//===----------------------------------------------------------------------===//

#include "Footprints.h"

#include "llvm/ADT/BitVector.h"

using namespace mlir;
using namespace mlir::avop;

namespace {
/// An access that could not be proved.
struct Stray {
  Operation *op;
  /// The bytes that it may reach.
  Bounds reach;
};
} // namespace

/// With `nearest`, to within half a stride of zero; otherwise keeping signs.
static Form reduce(Form form, int64_t stride, bool nearest = false) {
  for (int64_t &coefficient : llvm::make_second_range(form.terms)) {
    if (std::abs(coefficient) >= stride)
      coefficient %= stride;
    if (nearest && 2 * std::abs(coefficient) > stride)
      coefficient -= coefficient > 0 ? stride : -stride;
  }
  llvm::erase_if(form.terms, [](Form::Term term) { return term.second == 0; });
  return form;
}

/// A mask can keep a sum inside one row though its terms step over whole rows,
/// and a diagonal steps back through the rows. So each sum that the facts link
/// takes the reduction that leaves it the fewest values.
static Form reduceBest(const Form &form, int64_t stride, Prover &prover) {
  Form sum;
  for (const Form &part : prover.separate(form)) {
    std::optional<std::pair<Wide, Form>> best;
    for (const Form &choice :
         {reduce(part, stride), part, reduce(part, stride, true)}) {
      Bounds range = prover.bound(choice);
      if (!best || range.high - range.low < best->first)
        best = {range.high - range.low, choice};
      if (best->first <= 0)
        break;
    }
    sum = sum + best->second;
  }
  return sum;
}

/// Without a prover, uses only the ranges of the atoms.
static std::optional<Stray> findStray(const AccessGroup &group, Comb box,
                                      ArrayRef<Bounds> ranges, Prover *prover) {
  auto bound = [&](const Form &form) {
    return prover ? prover->bound(form)
                  : form.getRange([&](Atom atom) { return ranges[atom]; });
  };
  Bounds whole = bound(group.address);
  if (whole.isEmpty())
    return std::nullopt;
  auto getStray = [&](size_t i) {
    auto [constant, op] = group.ops[i];
    return Stray{
        op, {whole.low + constant, whole.high + constant + group.bytes - 1}};
  };
  SmallVector<Wide, 16> offsets;
  for (Wide constant : llvm::make_first_range(group.ops)) {
    if (whole.low + constant < box.begin ||
        whole.high + constant + group.bytes > box.end)
      return getStray(offsets.size());
    offsets.push_back(constant - box.begin);
  }

  for (Form form = group.address; !box.axes.empty();) {
    int64_t stride = box.getStride();
    box = box.getRow(0);
    form = prover ? reduceBest(form, stride, *prover)
                  : reduce(std::move(form), stride);
    Bounds range = bound(form);
    if (range.isEmpty())
      return std::nullopt;
    for (auto [i, offset] : llvm::enumerate(offsets)) {
      offset -= floorDivide(range.low + offset, stride) * stride;
      if (range.high + offset + group.bytes > box.end - box.begin)
        return getStray(i);
    }
  }
  return std::nullopt;
}

/// Tries ever slower ways to show that `group` keeps to `box`.
static std::optional<Stray> findStray(const AccessGroup &group, Comb box,
                                      const Atoms &atoms,
                                      ArrayRef<Bounds> ranges) {
  if (!findStray(group, box, ranges, nullptr))
    return std::nullopt;
  Prover prover(atoms, ranges, group.facts);
  if (!findStray(group, box, ranges, &prover))
    return std::nullopt;
  prover.relate(group.address);
  std::optional<Stray> stray = findStray(group, box, ranges, &prover);
  return stray && !prover.isUnreachable() ? stray : std::nullopt;
}

/// The number of the box that `group` must keep to, if it uses an argument.
static std::optional<size_t> getBoxNumber(const AccessGroup &group,
                                          size_t numIndices) {
  if (auto argument = dyn_cast<BlockArgument>(group.memory))
    return argument.getArgNumber() - numIndices;
  return std::nullopt;
}

static bool isTable(Value memory) {
  return isa_and_nonnull<SymbolUserOpInterface>(memory.getDefiningOp());
}

/// What `group` may touch of a table or a stack slot.
static Comb getOwnMemory(const AccessGroup &group) {
  if (group.writes && isTable(group.memory))
    return {};
  return {
      0, int64_t(std::min<Wide>(getMemoryBytes(group.memory), maxBytes)), {}};
}

static Comb getAllowed(const AccessGroup &group, BoxAttr box,
                       const Shape &shape) {
  return group.writes && box.getMode() == Mode::read ? Comb{} : shape.getComb();
}

static std::optional<Stray> findStray(const AccessGroup &group, RunOp run,
                                      ArrayRef<Shape> shapes,
                                      const KernelAccesses &found,
                                      ArrayRef<Bounds> ranges) {
  std::optional<size_t> i = getBoxNumber(group, found.indices.size());
  return findStray(
      group,
      i ? getAllowed(group, cast<BoxAttr>(run.getBoxes()[*i]), shapes[*i])
        : getOwnMemory(group),
      found.atoms, ranges);
}

void Footprint::expect(RunOp run) {
  ArrayRef<int64_t> values = run.getIndices();
  if (!std::exchange(isExpected, true)) {
    indices.assign(values.size(), Bounds::none());
    llvm::append_range(boxes, run.getBoxRange());
  }
  for (auto [i, value] : llvm::enumerate(values))
    indices[i] = indices[i].join({value, value});
  for (auto [i, box] : llvm::enumerate(run.getBoxes().getValue()))
    if (box != boxes[i])
      boxes[i] = nullptr;
}

/// Proves what can be proved for all operations at once.
LogicalResult Footprint::summarize() {
  summary = findAccesses(kernel, indices, symbols);
  if (!summary)
    return failure();
  const Atoms &atoms = summary->atoms;
  llvm::erase_if(summary->groups, [&](const AccessGroup &group) {
    std::optional<size_t> i = getBoxNumber(group, indices.size());
    if (i && !boxes[*i])
      return false;
    return !findStray(group,
                      i ? getAllowed(group, boxes[*i], Shape(boxes[*i]))
                        : getOwnMemory(group),
                      atoms, atoms.getRanges());
  });

  ranges = atoms.getRanges();
  llvm::BitVector needed(ranges.size()), varies(ranges.size());
  auto mark = [](llvm::BitVector &set, ArrayRef<Form> forms) {
    for (const Form &form : forms)
      for (Atom atom : llvm::make_first_range(form.terms))
        set.set(atom);
  };
  for (const AccessGroup &group : summary->groups) {
    mark(needed, group.address);
    mark(needed, group.facts);
  }
  for (Atom atom : llvm::reverse(llvm::seq<Atom>(ranges.size())))
    if (needed[atom])
      mark(needed, {atoms[atom].a, atoms[atom].b});
  mark(varies, summary->indices);
  for (Atom atom : needed.set_bits())
    if (llvm::any_of(
            llvm::concat<const Form::Term>(atoms[atom].a.terms,
                                           atoms[atom].b.terms),
            [&](Form::Term term) { return varies.test(term.first); })) {
      varies.set(atom);
      dependents.push_back(atom);
    }
  return success();
}

LogicalResult Footprint::prove(RunOp run, ArrayRef<Shape> shapes) {
  if (!summary && failed(summarize()))
    return failure();
  if (summary->groups.empty())
    return success();
  for (auto [i, value] : llvm::enumerate(run.getIndices()))
    if (const Form &index = summary->indices[i]; !index.isConstant())
      ranges[index.terms.front().first] = {value, value};
  for (Atom atom : dependents)
    ranges[atom] = Atoms::evaluate(
        summary->atoms[atom], [&](const Form &form, ArrayRef<Form>) {
          return form.getRange([&](Atom other) { return ranges[other]; });
        });
  for (const AccessGroup &group : summary->groups)
    if (findStray(group, run, shapes, *summary, ranges))
      return proveAlone(run, shapes);
  return success();
}

static LogicalResult report(RunOp run, const AccessGroup &group, Stray stray) {
  std::optional<size_t> i = getBoxNumber(group, run.getIndices().size());
  auto box = i ? cast<BoxAttr>(run.getBoxes()[*i]) : BoxAttr();
  InFlightDiagnostic error = emitError(stray.op->getLoc(), "footprint: ");
  error << stray.op->getName() << " may "
        << (group.writes ? "write " : "read ");
  if (stray.reach.isWithin({-maxBytes, maxBytes}))
    error << "within bytes [" << int64_t(stray.reach.low) << ", "
          << int64_t(stray.reach.high + 1) << ") of ";
  else
    error << "at an unbounded index of ";

  if (box)
    error << box.getBuffer()
          << (group.writes && box.getMode() == Mode::read
                  ? ", whose box is only for reading"
                  : ", which is not all in its box");
  else if (group.writes && isTable(group.memory))
    error << "a global, which all cores share";
  else
    error << group.memory.getType();
  Diagnostic &note = error.attachNote(run.getLoc());
  note << "in operation "
       << std::distance(run->getBlock()->begin(), run->getIterator()) << " ("
       << run.getKernelAttr() << ")";
  if (box)
    note << ", which declares " << box;
  return error;
}

/// The last resort: as constants, the indices make more of the kernel linear.
LogicalResult Footprint::proveAlone(RunOp run, ArrayRef<Shape> shapes) {
  auto points = llvm::map_to_vector(
      run.getIndices(), [](int64_t value) { return Bounds{value, value}; });
  FailureOr<KernelAccesses> found = findAccesses(kernel, points, symbols);
  if (failed(found))
    return failure();
  for (const AccessGroup &group : found->groups)
    if (std::optional<Stray> stray =
            findStray(group, run, shapes, *found, found->atoms.getRanges()))
      return report(run, group, *stray);
  return success();
}
