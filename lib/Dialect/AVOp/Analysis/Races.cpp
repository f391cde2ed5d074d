//===- Races.cpp - Proves that a GPU's threads do not meet ----------------===//
//
// The iterations of an `avop.forall` are independent if each address that is
// written tells the counters of the iteration, whichever access has it. That is
// so if each counter is a digit of the address in some mixed radix. The choice
// of strides can lose a proof, but never make a false one.
//
//===----------------------------------------------------------------------===//

#include "Races.h"

#include "Accesses.h"

#include <deque>
#include <set>

using namespace mlir;
using namespace mlir::avop;

/// Of each group, so many constants suggest a stride: at first, and at most.
static constexpr size_t fewStrides = 4, maxStrides = 64;

namespace {
/// Accesses of `bytes` at a form plus each of some constants.
struct Digits {
  const AccessGroup *group;
  Form form;
  SmallVector<Wide> constants;
};

/// Accesses to one memory in one `avop.forall`, whose ranges overlap.
class Cluster {
public:
  explicit Cluster(const Atoms &atoms) : atoms(atoms) {}

  /// Drops a term that is the same in all iterations and accesses.
  void dropUniform(Atom atom);
  /// Whether any byte that they touch tells the value of `counter`.
  bool determines(Atom counter) const {
    return isDigit(counter, /*thorough=*/false) ||
           isDigit(counter, /*thorough=*/true);
  }

  SmallVector<Digits> accesses;

private:
  bool isDigit(Atom counter, bool thorough) const;
  Bounds bound(const Digits &access) const;
  std::optional<SmallVector<Wide>> reduce(Wide stride);

  const Atoms &atoms;
};
} // namespace

static Bounds bound(const Atoms &atoms, const Form &form, const Facts &facts) {
  return facts.empty() || form.isConstant()
             ? atoms.getRange(form)
             : Prover(atoms, atoms.getRanges(), facts).bound(form);
}

Bounds Cluster::bound(const Digits &access) const {
  return ::bound(atoms, access.form, access.group->facts);
}

void Cluster::dropUniform(Atom atom) {
  int64_t coefficient = accesses.front().form.getCoefficient(atom);
  if (llvm::all_of(accesses, [&](const Digits &access) {
        return access.form.getCoefficient(atom) == coefficient;
      }))
    for (Digits &access : accesses)
      access.form = access.form - Form::ofAtom(atom) * coefficient;
}

/// Drops all multiples of `stride`, if what is left lies in one window of that
/// length. Equal addresses then have equal remainders, and equal quotients.
/// Returns the constants of the quotients.
std::optional<SmallVector<Wide>> Cluster::reduce(Wide stride) {
  SmallVector<Digits> rest = accesses;
  SmallVector<Bounds> ranges;
  Bounds all = Bounds::none();
  for (Digits &access : rest) {
    llvm::erase_if(access.form.terms,
                   [&](Form::Term term) { return term.second % stride == 0; });
    Bounds range = ranges.emplace_back(bound(access));
    if (range.isEmpty())
      access.constants.clear();
    for (Wide constant : access.constants)
      all = all.join({range.low + constant, range.low + constant});
  }
  SmallVector<Wide> quotients;
  for (auto [access, range] : llvm::zip(rest, ranges))
    for (Wide &constant : access.constants) {
      quotients.push_back(floorDivide(range.low + constant - all.low, stride));
      constant -= quotients.back() * stride;
      if (range.high + constant + access.group->bytes > all.low + stride)
        return std::nullopt;
    }
  accesses = std::move(rest);
  return quotients;
}

bool Cluster::isDigit(Atom counter, bool thorough) const {
  int64_t step = accesses.front().form.getCoefficient(counter);
  std::set<Wide, std::greater<>> strides;
  for (const Digits &access : accesses) {
    if (access.form.unknown || step <= 0 ||
        access.form.getCoefficient(counter) != step)
      return false;
    for (Form::Term term : access.form.terms)
      strides.insert(term.second < 0 ? -Wide(term.second) : term.second);
    // Unrolled code has strides that no counter shows.
    for (Wide constant : ArrayRef(access.constants)
                             .take_front(thorough ? maxStrides : fewStrides))
      strides.insert(constant -
                     (thorough ? accesses.front() : access).constants.front());
  }

  Cluster rest = *this;
  for (Wide stride : strides)
    if (stride > step)
      rest.reduce(stride);
  for (const Digits &access : rest.accesses)
    for (auto [atom, coefficient] : access.form.terms)
      if (atom != counter && coefficient % step == 0)
        return false;
  std::optional<SmallVector<Wide>> quotients = rest.reduce(step);
  if (!quotients)
    return false;
  // The quotient is the counter plus one of these, whose ranges must not meet.
  llvm::sort(*quotients);
  Bounds range = atoms.getRanges()[counter];
  return std::ranges::adjacent_find(*quotients, [&](Wide a, Wide b) {
           return a != b && b - a <= range.high - range.low;
         }) == quotients->end();
}

/// Views of one buffer that lie apart cannot conflict.
static std::deque<Cluster> findClusters(ArrayRef<const AccessGroup *> groups,
                                        const Atoms &atoms) {
  struct Span {
    Wide low, end, constant;
    const AccessGroup *group;
  };
  SmallVector<Span, 0> spans;
  for (const AccessGroup *group : groups)
    if (Bounds range = bound(atoms, group->address, group->facts);
        !range.isEmpty())
      for (Wide constant : llvm::make_first_range(group->ops))
        spans.push_back({range.low + constant,
                         range.high + constant + group->bytes, constant,
                         group});
  llvm::sort(spans, [](const Span &a, const Span &b) {
    return std::tie(a.low, a.group) < std::tie(b.low, b.group);
  });
  std::deque<Cluster> clusters;
  DenseMap<const AccessGroup *, size_t> places;
  Wide end = 0;
  for (const Span &span : spans) {
    if (clusters.empty() || span.low >= end) {
      clusters.emplace_back(atoms);
      places.clear();
      end = span.end;
    }
    end = std::max(end, span.end);
    SmallVector<Digits> &accesses = clusters.back().accesses;
    auto [place, isNew] = places.try_emplace(span.group, accesses.size());
    if (isNew)
      accesses.push_back({span.group, span.group->address, {}});
    accesses[place->second].constants.push_back(span.constant);
  }
  return clusters;
}

static InFlightDiagnostic report(const AccessGroup &group, BoxAttr box) {
  Operation *op = group.ops.front().second;
  return emitError(op->getLoc(), "race: ")
         << op->getName() << (group.writes ? " writes " : " reads ")
         << box.getBuffer();
}

static Atom getAtom(const Form &counter) { return counter.terms.front().first; }

/// `groups` are all accesses to the buffer of `box` in `loop`.
static LogicalResult proveLoop(ForallOp loop, BoxAttr box,
                               ArrayRef<const AccessGroup *> groups,
                               const KernelAccesses &found) {
  auto getCounters = [&](Operation *op) {
    return llvm::filter_to_vector(found.counters.lookup(op), [](auto &form) {
      return form.terms.size() == 1;
    });
  };
  for (Cluster &cluster : findClusters(groups, found.atoms)) {
    const Digits *write = llvm::find_if(
        cluster.accesses, [](const Digits &own) { return own.group->writes; });
    if (write == cluster.accesses.end())
      continue;
    for (Operation *op = loop->getParentOp(); op; op = op->getParentOp())
      for (const Form &counter : getCounters(op))
        cluster.dropUniform(getAtom(counter));
    for (const Form &counter : getCounters(loop))
      if (!cluster.determines(getAtom(counter)))
        return report(*write->group, box)
               << " where another "
               << (loop.getLevel() == Level::blocks ? "block" : "thread")
               << " may read or write";
  }
  return success();
}

static LogicalResult proveBuffer(BoxAttr box, bool isLocal,
                                 ArrayRef<const AccessGroup *> groups,
                                 const KernelAccesses &found) {
  llvm::MapVector<Operation *, SmallVector<const AccessGroup *>> byLoop;
  Operation *outermost = nullptr;
  for (const AccessGroup *group : groups) {
    auto loop = cast_if_present<ForallOp>(group->forall);
    if (!loop || loop.getLevel() == Level::blocks ||
        (isLocal && loop.getLevel() == Level::grid))
      return report(*group, box) << " outside a loop of a block's threads";
    byLoop[loop].push_back(group);
    if (isLocal)
      continue;
    if (loop.getLevel() == Level::threads) {
      loop = loop->getParentOfType<ForallOp>();
      byLoop[loop].push_back(group);
    }
    if (Operation *first = std::exchange(outermost, loop);
        first && first != loop)
      return report(*group, box)
             << " in a second loop, for which blocks do not wait";
  }
  return success(llvm::all_of(byLoop, [&](auto &entry) {
    return succeeded(
        proveLoop(cast<ForallOp>(entry.first), box, entry.second, found));
  }));
}

LogicalResult avop::proveNoRace(RunOp run, SymbolTable &symbols) {
  auto kernel = symbols.lookup<func::FuncOp>(run.getKernel());
  if (Launch::of(kernel).threads == 0)
    return success();
  auto indices = llvm::map_to_vector(
      run.getIndices(), [](int64_t value) { return Bounds{value, value}; });
  FailureOr<KernelAccesses> found = findAccesses(kernel, indices, symbols);
  if (failed(found))
    return failure();
  for (auto [box, memory] :
       llvm::zip(run.getBoxRange(),
                 kernel.getArguments().drop_front(indices.size()))) {
    if (box.getMode() == Mode::read)
      continue;
    if (llvm::count_if(run.getBoxRange(), [&](BoxAttr other) {
          return other.getBuffer() == box.getBuffer();
        }) > 1)
      return emitError(run.getLoc(), "race: a launch that writes ")
             << box.getBuffer() << " can have only one box of it";
    SmallVector<const AccessGroup *> groups;
    for (const AccessGroup &group : found->groups)
      if (group.memory == memory)
        groups.push_back(&group);
    Role role = symbols.lookup<BufferOp>(box.getBuffer().getAttr()).getRole();
    if (failed(proveBuffer(box, role == Role::local, groups, *found)))
      return failure();
  }
  return success();
}
