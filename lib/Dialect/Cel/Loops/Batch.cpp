//===- Batch.cpp - Matrices in the layout that vectorises -----------------===//

#include "Batch.h"

using namespace mlir;
using namespace mlir::cel;

Term cel::toBatch(Term matrices) {
  ArrayRef<int64_t> shape = getShape(matrices);
  int64_t count = llvm::product_of(shape.drop_back(2)), n = shape.back();
  Term batch = matrices.reshape({count, n, n, 1});
  return count >= n ? batch.transpose({3, 1, 2, 0}) : batch;
}

Term cel::fromBatch(Term batch, ArrayRef<int64_t> shape) {
  return (getShape(batch)[3] > 1 ? batch.transpose({3, 1, 2, 0}) : batch)
      .reshape(shape);
}

Term cel::spreadAlong(Term values, int64_t axis) {
  ArrayRef<int64_t> shape = getShape(values);
  return values.broadcast({shape[0], shape[1], shape[1], shape[2]},
                          {0, axis, 3});
}

Term cel::numberAlong(Term like, int64_t axis) {
  return like.ramp(getShape(like)[axis]).broadcast(getShape(like), axis);
}

Term cel::createIdentity(Term like) {
  Term real = getRealPart(like);
  return like.constant(1).project(
      numberAlong(real, rowAxis)
          .compare(Predicate::eq, numberAlong(real, columnAxis)));
}

Term cel::countSmaller(Term keys) {
  Term own = spreadAlong(keys, rowAxis), other = spreadAlong(keys, columnAxis);
  Term isEarlier = numberAlong(own, columnAxis)
                       .compare(Predicate::lt, numberAlong(own, rowAxis));
  Term comesFirst = other.compare(Predicate::lt, own) +
                    other.compare(Predicate::eq, own).apply<AndOp>(isEarlier);
  return own.constant(1).project(comesFirst).reduce(columnAxis);
}

Term cel::selectLines(Term batch, Term chosen, int64_t axis) {
  Term ones = getRealPart(batch).constant(1).project(chosen);
  Indices shape(getShape(batch));
  int64_t n = shape[axis];
  shape.insert(shape.begin() + axis, n);
  return scaleBy(batch.broadcast(shape, getOtherAxes(axis, 5)),
                 ones.broadcast(shape, {0, axis, axis + 1, 4}))
      .reduce(axis + 1);
}

Terms cel::repeat(OpBuilder &builder, int64_t steps, const Terms &states,
                  Step step, bool converges) {
  auto first = llvm::to_vector_of<Value>(states);
  Location loc = first.front().getLoc();
  TypeRange types = ValueRange(first).getTypes();
  auto loop = IterateOp::create(builder, loc, types, first, ValueRange(),
                                ValueRange(), builder.getI64IntegerAttr(steps),
                                UnitAttr(), IntegerAttr(), IntegerAttr());
  if (converges)
    loop->setAttr(convergesAttrName, builder.getUnitAttr());
  auto wrap = [&](ValueRange fields) {
    return Terms(
        llvm::map_range(fields, [&](Value x) { return states[0].with(x); }));
  };
  OpBuilder::InsertionGuard guard(builder);
  Block *body = builder.createBlock(&loop.getBody(), {}, types,
                                    SmallVector<Location>(first.size(), loc));
  YieldOp::create(builder, loc,
                  llvm::to_vector_of<Value>(step(wrap(body->getArguments()))));
  return wrap(loop.getResults());
}
