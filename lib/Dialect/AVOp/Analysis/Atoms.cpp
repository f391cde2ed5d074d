//===- Atoms.cpp - The integers of a kernel that are not linear -----------===//

#include "Atoms.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/STLExtras.h"

using namespace mlir;
using namespace mlir::avop;

/// Past this, an atom keeps only its range. That bounds the prover's recursion.
static constexpr unsigned maxDepth = 16;

static Bounds getRemainders(Bounds range, Wide divisor) {
  Wide base = floorDivide(range.low, divisor) * divisor;
  if (range.high - base >= divisor)
    return {0, divisor - 1};
  return {range.low - base, range.high - base};
}

Bounds
Atoms::evaluate(const Definition &definition,
                function_ref<Bounds(const Form &, ArrayRef<Form>)> bound) {
  Bounds a = bound(definition.a, definition.ifA);
  Bounds b = bound(definition.b, definition.ifB);
  if (definition.kind != Definition::Choice && (a.isEmpty() || b.isEmpty()))
    return Bounds::none();
  return definition.range.meet([&]() -> Bounds {
    switch (definition.kind) {
    case Definition::Between:
      return {a.low, b.high};
    case Definition::Quotient:
      return {floorDivide(a.low, b.low), floorDivide(a.high, b.low)};
    case Definition::Remainder:
      return getRemainders(a, b.low);
    case Definition::UnsignedMin:
      if (a.low < 0)
        return a.high < 0 ? b : Bounds{0, b.high};
      [[fallthrough]];
    case Definition::Min:
      return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case Definition::Max:
      return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case Definition::Choice:
      return a.join(b);
    case Definition::Wrapped:
      return a.isWithin(definition.range) ? a : definition.range;
    case Definition::Free:
      break;
    }
    return definition.range;
  }());
}

Bounds Atoms::getRange(const Form &form) const {
  return form.getRange([&](Atom atom) { return ranges[atom]; });
}

static Facts getRelations(const Definition &definition, const Form &self,
                          const Form &quotient) {
  const Form &a = definition.a, &b = definition.b;
  switch (definition.kind) {
  case Definition::Between:
    return {self - a, b - self};
  case Definition::Quotient:
    return {a - self * b.constant, self * b.constant + b - 1 - a};
  case Definition::Remainder:
    return {a - quotient * b.constant - self, self + quotient * b.constant - a};
  case Definition::Min:
    return {a - self, b - self};
  case Definition::Max:
    return {self - a, self - b};
  case Definition::UnsignedMin:
    return {b - self};
  default:
    return {};
  }
}

Form Atoms::add(Definition definition) {
  Definition::Kind kind = definition.kind;
  bool isFunction = kind >= Definition::Quotient && kind < Definition::Choice &&
                    !definition.a.unknown && !definition.b.unknown;
  auto key = std::tuple(kind, definition.a, definition.b);
  if (isFunction)
    if (auto found = known.find(key); found != known.end())
      return found->second;

  Bounds range = evaluate(definition, [&](const Form &x, ArrayRef<Form> facts) {
    return facts.empty() ? getRange(x)
                         : Prover(*this, ranges, {}).bound(x, facts);
  });
  if (range.isPoint())
    return range.low;
  // A wrapped atom's `range` is that of its type.
  if (kind != Definition::Wrapped)
    definition.range = range;
  for (const Form &operand : llvm::concat<const Form>(
           ArrayRef(definition.a), ArrayRef(definition.b),
           ArrayRef(definition.ifA), ArrayRef(definition.ifB)))
    for (Atom atom : llvm::make_first_range(operand.terms))
      definition.depth =
          std::max(definition.depth, definitions[atom].depth + 1);
  if (definition.depth > maxDepth)
    return addFree(range);

  Form quotient;
  if (kind == Definition::Remainder)
    quotient = add({Definition::Quotient, definition.a, definition.b});
  Form self = Form::ofAtom(definitions.size());
  definition.relations = getRelations(definition, self, quotient);
  definitions.push_back(std::move(definition));
  ranges.push_back(range);
  if (isFunction)
    known.emplace(std::move(key), self);
  return self;
}

Prover::Prover(const Atoms &atoms, ArrayRef<Bounds> ranges,
               ArrayRef<Form> given)
    : atoms(atoms), ranges(ranges) {
  for (const Form &fact : given)
    assume(fact);
}

/// A fact that the ranges imply would only link atoms needlessly.
void Prover::assume(const Form &fact) {
  Bounds range = fact.getRange([&](Atom atom) { return ranges[atom]; });
  if (range.isEmpty() || range.high < 0)
    facts.push_back(-1);
  else if (!fact.unknown && range.low < 0)
    facts.push_back(fact);
}

void Prover::relate(const Form &form) {
  llvm::SmallDenseSet<Atom, 16> seen;
  auto visit = [&](Form source) {
    for (Atom atom : llvm::make_first_range(source.terms))
      if (seen.insert(atom).second)
        for (const Form &relation : atoms[atom].relations)
          assume(relation);
  };
  visit(form);
  for (size_t i = 0; i < facts.size(); ++i)
    visit(facts[i]);
  refined.clear();
}

Bounds Prover::refine(Atom atom) {
  if (atoms[atom].kind == Definition::Free)
    return ranges[atom];
  // The facts may lead back to this atom, and then find its rough range.
  auto [entry, added] = refined.try_emplace(atom, ranges[atom]);
  if (!added)
    return entry->second;
  Bounds range =
      Atoms::evaluate(atoms[atom], [&](const Form &form, ArrayRef<Form> more) {
        return bound(form, more);
      });
  return refined[atom] = range.meet(ranges[atom]);
}

SmallVector<Prover::Cluster, 4>
Prover::findClusters(const Form &form, ArrayRef<Form> assumptions) const {
  auto unused = llvm::to_vector_of<const Form *, 8>(llvm::make_pointer_range(
      llvm::concat<const Form>(ArrayRef(facts), assumptions)));
  SmallVector<Cluster, 4> clusters;
  SmallVector<Atom> linked;
  for (Atom seed : llvm::make_first_range(form.terms)) {
    if (llvm::is_contained(linked, seed))
      continue;
    Cluster &cluster = clusters.emplace_back();
    size_t first = linked.size();
    linked.push_back(seed);
    for (size_t i = first; i < linked.size(); ++i)
      llvm::erase_if(unused, [&](const Form *fact) {
        if (fact->getCoefficient(linked[i]) == 0)
          return false;
        cluster.facts.push_back(*fact);
        for (Atom atom : llvm::make_first_range(fact->terms))
          if (!llvm::is_contained(linked, atom))
            linked.push_back(atom);
        return true;
      });
    for (const Form::Term &term : form.terms)
      if (llvm::is_contained(ArrayRef(linked).drop_front(first), term.first))
        cluster.form.terms.push_back(term);
  }
  return clusters;
}

SmallVector<Form> Prover::separate(const Form &form) const {
  SmallVector<Form> parts;
  for (Cluster &cluster : findClusters(form, {}))
    parts.push_back(std::move(cluster.form));
  return parts;
}

Bounds Prover::bound(const Form &form, ArrayRef<Form> assumptions) {
  auto rangeOf = [&](Atom atom) { return refine(atom); };
  for (const Form &assumption : assumptions)
    if (Bounds range = bound(assumption); range.isEmpty() || range.high < 0)
      return Bounds::none();
  if (form.unknown)
    return form.getRange(rangeOf);
  Bounds sum{form.constant, form.constant};
  for (const Cluster &cluster : findClusters(form, assumptions)) {
    Bounds range = boundByElimination(cluster.form, cluster.facts, rangeOf);
    if (range.isEmpty())
      return Bounds::none();
    sum = {sum.low + range.low, sum.high + range.high};
  }
  return sum;
}

bool Prover::isUnreachable() {
  return boundByElimination(0, facts, [&](Atom atom) { return refine(atom); })
      .isEmpty();
}
