//===- Atoms.h - The integers of a kernel that are not linear ---*- C++ -*-===//

#ifndef CEL_LIB_DIALECT_AVOP_ANALYSIS_ATOMS_H
#define CEL_LIB_DIALECT_AVOP_ANALYSIS_ATOMS_H

#include "Linear.h"

#include "llvm/ADT/DenseMap.h"

#include <map>
#include <vector>

namespace mlir::avop {

/// What an atom is, in terms of earlier ones.
struct Definition {
  enum Kind : uint8_t {
    Free,        ///< Anything in `range`.
    Between,     ///< Anything from `a` to `b`.
    Quotient,    ///< `floor(a / b)`, for a positive constant `b`.
    Remainder,   ///< `a - b floor(a / b)`, likewise.
    Min,         ///< Of `a` and `b`.
    Max,         ///< Of `a` and `b`.
    UnsignedMin, ///< As `Min`, but `b` if `a` is negative. `b` never is.
    Choice,      ///< `a`, and `ifA` holds; or `b`, and `ifB` holds.
    Wrapped      ///< `a` if that is in `range`, and otherwise anything in it.
  };

  Kind kind;
  Form a = {}, b = {};
  Facts ifA = {}, ifB = {};
  /// Holds the atom in every operation.
  Bounds range = Bounds::ofBits(66);
  /// How the atom relates to its operands.
  Facts relations = {};
  unsigned depth = 0;
};

class Atoms {
public:
  /// An atom with this definition, or a constant.
  Form add(Definition definition);
  Form addFree(Bounds range) {
    return add({.kind = Definition::Free, .range = range});
  }

  const Definition &operator[](Atom atom) const { return definitions[atom]; }
  /// For each atom, a range that holds in every operation.
  ArrayRef<Bounds> getRanges() const { return ranges; }
  Bounds getRange(const Form &form) const;

  /// The range of an atom, given a way to bound a form under some facts.
  static Bounds
  evaluate(const Definition &definition,
           function_ref<Bounds(const Form &, ArrayRef<Form>)> bound);

private:
  std::vector<Definition> definitions;
  std::vector<Bounds> ranges;
  std::map<std::tuple<Definition::Kind, Form, Form>, Form> known;
};

/// Bounds forms at one point of a kernel.
class Prover {
public:
  Prover(const Atoms &atoms, ArrayRef<Bounds> ranges, ArrayRef<Form> facts);

  /// Also uses the relations of the atoms in `form` and in the facts. That is
  /// slower, and needed only when loops' bounds depend on one another.
  void relate(const Form &form);

  Bounds bound(const Form &form, ArrayRef<Form> assumptions = {});
  bool isUnreachable();
  /// Splits the terms of `form` into sums that no fact links.
  SmallVector<Form> separate(const Form &form) const;

private:
  struct Cluster {
    Form form;
    Facts facts;
  };
  SmallVector<Cluster, 4> findClusters(const Form &form,
                                       ArrayRef<Form> assumptions) const;
  void assume(const Form &fact);
  Bounds refine(Atom atom);

  const Atoms &atoms;
  ArrayRef<Bounds> ranges;
  Facts facts;
  llvm::SmallDenseMap<Atom, Bounds, 16> refined;
};

} // namespace mlir::avop

#endif // CEL_LIB_DIALECT_AVOP_ANALYSIS_ATOMS_H
