//===- Sorted.cpp - The tables of samples in sorted order -----------------===//

#include "Sorted.h"

#include "cel/Dialect/Cel/IR/Term.h"

using namespace mlir;
using namespace mlir::plan;
using mlir::cel::Indices;
using mlir::cel::Term;

/// Keeps the tables of a `plan.sort` within the range of an i32.
static constexpr int64_t maxSamples = int64_t{1} << 27;
/// More take fewer launches, but more searches.
static constexpr int64_t mergedRuns = 4;

Indices plan::getBinLimits(const Sampling &sampling) {
  return llvm::map_to_vector(llvm::seq(sampling.getRank()), [&](int64_t axis) {
    return sampling.countPositions(axis) - sampling.periodic;
  });
}

bool plan::canSort(const Sampling &sampling) {
  int64_t samples = llvm::product_of(sampling.getSamples());
  auto keys = static_cast<double>(llvm::bit_ceil<uint64_t>(samples));
  for (int64_t limit : getBinLimits(sampling))
    keys *= static_cast<double>(limit + 1);
  return samples <= maxSamples &&
         (!target::isForDevice(sampling.op) || keys <= 0x1p52);
}

static Indices append(ArrayRef<int64_t> shape, ArrayRef<int64_t> more) {
  return llvm::to_vector(llvm::concat<const int64_t>(shape, more));
}

static Sorted sortByCounting(OpBuilder &builder, const Sampling &sampling) {
  Location loc = sampling.op->getLoc();
  Indices limits = getBinLimits(sampling), shifts(limits.size(), 0),
          items = cel::gather(sampling.sampled, sampling.batch);
  int64_t samples = llvm::product_of(sampling.getSamples());
  // The later axes get coarser, until there are no more bins than samples.
  for (size_t axis = limits.size() - 1; axis > 0; --axis)
    while (limits[axis] >> shifts[axis] > 0 &&
           llvm::product_of(countBins(limits, shifts)) > samples)
      ++shifts[axis];
  Indices bins = countBins(limits, shifts);
  int64_t binsOffset = getBinsOffset(samples, sampling.getRank());
  auto flat =
      llvm::map_to_vector(sampling.positions, [&](Value field) -> Value {
        return Term(builder, loc, field).reshape(append(items, samples));
      });
  Term table(
      builder, loc,
      SortOp::create(builder, loc,
                     RankedTensorType::get(
                         append(items, binsOffset + llvm::product_of(bins) + 2),
                         builder.getI32Type()),
                     flat, limits, shifts));
  auto slice = [&](int64_t offset, int64_t count, int64_t stride) {
    return table.slice(append(items, count),
                       append(Indices(items.size(), 0), offset),
                       append(Indices(items.size(), 1), stride));
  };
  auto getRow = [&](SortRow row, int64_t axis = 0) {
    return slice((llvm::to_underlying(row) + axis) * samples, samples, 1);
  };
  Sorted sorted{getRow(SortRow::Order),
                getRow(SortRow::Ranks),
                {},
                slice(binsOffset, sampling.countPositions(0) + 1,
                      llvm::product_of(ArrayRef(bins).drop_front()))};
  for (int64_t axis : llvm::seq(sampling.getRank()))
    sorted.positions.push_back(getRow(SortRow::Positions, axis));
  return sorted;
}

static Term search(Term sorted, Value queries) {
  return sorted.applyAs<SearchOp>(queries.getType(), queries);
}

static Term toPositions(Term field) {
  return field.applyAs<cel::ToPositionOp>(cel::getFieldType(field).clone(
      IntegerType::get(Value(field).getContext(), 32)));
}

/// Along the last axis of `lines`, whose other axes are a batch.
static Term take(Term lines, Value positions) {
  int64_t last = std::ssize(plan::getShape(lines)) - 1;
  return lines.applyAs<cel::TakeOp>(
      cel::getFieldType(lines).clone(getShape(positions)), positions, last,
      last);
}

/// Sorts each row of distinct, negative keys. Padding adds zeros, which stay at
/// the end. `ramp` counts to twice the length of a row.
static Term mergeSort(Term keys, Term ramp) {
  int64_t rows = plan::getShape(keys)[0], length = plan::getShape(keys)[1];
  for (int64_t run = 1; run < length; run *= mergedRuns) {
    int64_t ways = std::min(mergedRuns, llvm::divideCeilSigned(length, run));
    int64_t merged = ways * run,
            groups = llvm::divideCeilSigned(length, merged);
    Indices pairs{rows, groups, ways, merged};
    Term padded = keys.pad({rows, groups * merged}, {0, 0});
    Term runs = padded.reshape({rows, groups, ways, run});
    Term ranks =
        search(
            runs,
            padded.reshape({rows, groups, merged}).broadcast(pairs, {0, 1, 3}))
            .reduce(2)
            .reshape(plan::getShape(runs));
    // Ranks increase along a run, so each place can look for its key.
    Term places = ramp.slice(merged, 0).broadcast(pairs, 3);
    Term found = toPositions(search(ranks, places));
    keys = take(runs, found)
               .project(take(ranks, found).compare(cel::Predicate::eq, places))
               .reduce(2)
               .reshape(plan::getShape(padded))
               .slice({rows, length}, {0, 0});
  }
  return keys;
}

/// A key is a whole number in f64. Its digits are the bins and the sample.
static Sorted sortByMerging(OpBuilder &builder, const Sampling &sampling) {
  Location loc = sampling.op->getLoc();
  Indices limits = getBinLimits(sampling),
          items = cel::gather(sampling.sampled, sampling.batch);
  int64_t samples = llvm::product_of(sampling.getSamples());
  Indices flat{llvm::product_of(items), samples}, edges{flat[0]};
  for (int64_t axis : llvm::seq(sampling.getRank()))
    edges.push_back(sampling.countPositions(axis));
  ++edges.back();

  Term zero(
      builder, loc,
      cel::createConstant(
          builder, loc, RankedTensorType::get(edges, builder.getF64Type()), 0));
  Term ramp = zero.ramp(std::max(2 * samples, *llvm::max_element(limits) + 2));
  auto base = static_cast<double>(llvm::bit_ceil<uint64_t>(samples));
  double digit = base;
  Term keys = ramp.slice(samples, 0).broadcast(flat, 1), firsts = zero;
  SmallVector<Term> bins;
  for (int64_t axis : llvm::reverse(llvm::seq(sampling.getRank()))) {
    // A take gives 0 outside its axis, which thus stands for the last bin.
    auto limit = static_cast<double>(limits[axis]);
    bins.push_back((ramp.slice(limits[axis] + 1, 0) + -limit)
                       .applyAs<cel::TakeOp>(
                           cel::getFieldType(keys),
                           zero.with(sampling.positions[axis]).reshape(flat), 0,
                           0) +
                   limit);
    keys = keys + bins.back() * digit;
    firsts = firsts +
             ramp.slice(edges[axis + 1], 0).broadcast(edges, axis + 1) * digit;
    digit *= limit + 1;
  }
  keys = keys + -digit;
  Term merged = mergeSort(keys, ramp);

  auto unflatten = [&](Term field) -> Value {
    return field.reshape(append(items, samples));
  };
  Term order =
      toPositions(merged - (merged * (1 / base)).apply<cel::FloorOp>() * base);
  Term queries =
      (firsts + -digit).reshape({flat[0], getSize(firsts) / flat[0]});
  Sorted sorted{unflatten(order),
                unflatten(toPositions(search(merged, keys))),
                {},
                toPositions(search(merged, queries))
                    .reshape(append(items, ArrayRef(edges).drop_front()))};
  for (Term bin : llvm::reverse(bins))
    sorted.positions.push_back(unflatten(toPositions(take(bin, order))));
  return sorted;
}

Sorted plan::buildSort(OpBuilder &builder, const Sampling &sampling) {
  return target::isForDevice(sampling.op) ? sortByMerging(builder, sampling)
                                          : sortByCounting(builder, sampling);
}
