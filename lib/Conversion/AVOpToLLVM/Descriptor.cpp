//===- Descriptor.cpp - Buffers and streams as constant data --------------===//

#include "Descriptor.h"

#include "cel/Dialect/AVOp/Transforms/Passes.h"
#include "cel/Runtime/Program.h"

#include <array>
#include <bit>

using namespace mlir;
using namespace mlir::avop;
namespace runtime = ::cel::runtime;

template <typename Record>
static void append(SmallVectorImpl<int64_t> &table, const Record &record) {
  using Row = std::array<int64_t, sizeof(Record) / sizeof(int64_t)>;
  llvm::append_range(table, std::bit_cast<Row>(record));
}

static runtime::ElementType getElementType(Type type) {
  using enum runtime::ElementType;
  if (auto complex = dyn_cast<ComplexType>(type))
    return complex.getElementType().isF32() ? C64 : C128;
  if (isa<FloatType>(type))
    return type.isF32() ? F32 : F64;
  if (type.isInteger(1))
    return Bool;
  return type.isInteger(32) ? I32 : I64;
}

int64_t Descriptor::addText(StringRef text) {
  int64_t offset = strings.size();
  strings += text;
  strings += '\0';
  return offset;
}

int64_t Descriptor::addList(ArrayRef<int64_t> list) {
  llvm::append_range(integers, list);
  return integers.size() - list.size();
}

void Descriptor::addBuffer(BufferOp buffer) {
  runtime::Buffer row{};
  row.role = runtime::Role(buffer.getRole());
  row.label = addText(buffer.getLabel().value_or(""));
  row.bytes = buffer.getBytes();
  row.offset = buffer.getOffset().value_or(0);
  row.sparse = buffer.getSparse();
  if (std::optional<Type> type = buffer.getField()) {
    auto field = cast<ShapedType>(*type);
    row.type = getElementType(field.getElementType());
    row.shape = addList(field.getShape());
    row.rank = field.getRank();
  }
  append(buffers, row);
  bufferRows.try_emplace(FlatSymbolRefAttr::get(buffer), bufferRows.size());
}

int64_t Descriptor::addEntry(RunOp run) {
  SmallVector<int64_t> rows;
  for (BoxAttr box : run.getBoxRange())
    rows.push_back(bufferRows.at(box.getBuffer()));
  auto [it, added] =
      entryRows.try_emplace({run.getKernel(), rows}, entries.size());
  if (added) {
    entries.push_back(
        {run.getKernelAttr().getAttr(), run.getIndices().size(), rows});
    addKernelName(run.getKernel());
  }
  return it->second;
}

void Descriptor::addStream(StreamOp stream) {
  SmallVector<int64_t> parameters;
  if (ArrayAttr names = stream.getPreparesAttr())
    for (Attribute name : names)
      parameters.push_back(bufferRows.at(name));

  runtime::Stream row{};
  row.isEvaluation = !stream.getPrepares();
  row.cores = stream.getCores().value_or(1);
  row.depth = stream.getDepth().value_or(1);
  row.parameters = addList(parameters);
  row.numParameters = parameters.size();
  row.firstOp = numOps;
  for (Operation &op : stream.getOps()) {
    if (auto run = dyn_cast<RunOp>(op))
      append(ops, runtime::Op{int64_t(run.getCore().value_or(0)), addEntry(run),
                              addList(run.getIndices())});
    else
      append(ops, runtime::Op{int64_t(cast<NopOp>(op).getCore()),
                              runtime::noKernel, 0});
    ++row.numOps;
  }
  append(streams, row);
  numOps += row.numOps;
  ++numStreams;
}

Descriptor::Descriptor(ModuleOp module) {
  auto text = module->getAttrOfType<StringAttr>(explanationAttrName);
  explanation = addText(text ? text.getValue() : "");
  for (BufferOp buffer : module.getOps<BufferOp>())
    addBuffer(buffer);
  for (StreamOp stream : module.getOps<StreamOp>())
    addStream(stream);
}

void Descriptor::emit(SymbolTable &symbols,
                      ArrayRef<LLVM::LLVMFuncOp> functions,
                      LLVM::GlobalOp schedule) const {
  ImplicitLocOpBuilder b(symbols.getOp()->getLoc(),
                         symbols.getOp()->getContext());
  Type i64 = b.getI64Type();
  Type pointer = LLVM::LLVMPointerType::get(b.getContext());

  auto addGlobal = [&](StringRef name, Type type, Attribute value = {}) {
    b.clearInsertionPoint();
    auto global = LLVM::GlobalOp::create(b, type, /*isConstant=*/true,
                                         LLVM::Linkage::Internal, name, value);
    symbols.insert(global);
    return global;
  };
  auto addTable = [&](StringRef name, ArrayRef<int64_t> table) {
    if (table.empty())
      return LLVM::GlobalOp();
    return addGlobal(name, LLVM::LLVMArrayType::get(i64, table.size()),
                     DenseIntElementsAttr::get(
                         RankedTensorType::get(table.size(), i64), table));
  };
  auto initialize = [&](LLVM::GlobalOp global, size_t size,
                        function_ref<Value(size_t)> getMember) {
    b.createBlock(&global.getInitializerRegion());
    Value whole = LLVM::ZeroOp::create(b, global.getType());
    for (size_t i = 0; i < size; ++i)
      whole = LLVM::InsertValueOp::create(b, whole, getMember(i),
                                          ArrayRef<int64_t>(int64_t(i)));
    LLVM::ReturnOp::create(b, whole);
  };

  LLVM::GlobalOp kernels = addGlobal(
      "cel.kernels", LLVM::LLVMArrayType::get(pointer, functions.size()));
  initialize(kernels, functions.size(), [&](size_t i) -> Value {
    return LLVM::AddressOfOp::create(b, functions[i]);
  });

  std::array<int64_t, 5> numbers{runtime::programVersion, bufferRows.size(),
                                 numStreams, std::ssize(kernelNames),
                                 explanation};
  std::array tables{
      addTable("cel.buffers", buffers), addTable("cel.streams", streams),
      addTable("cel.ops", ops), kernels,
      addTable("cel.kernel_names", kernelNames),
      addTable("cel.integers", integers),
      addGlobal("cel.strings",
                LLVM::LLVMArrayType::get(b.getI8Type(), strings.size()),
                b.getStringAttr(strings)),
      // Filled in when an object's target is chosen.
      addGlobal("cel.cpu_features", LLVM::LLVMArrayType::get(b.getI8Type(), 1),
                b.getStringAttr(StringRef("", 1))),
      schedule};
  static_assert(sizeof(CelProgram) == sizeof(numbers) + 8 * tables.size());

  SmallVector<Type> members(numbers.size(), i64);
  members.append(tables.size(), pointer);
  LLVM::GlobalOp program = addGlobal(
      programSymbol, LLVM::LLVMStructType::getLiteral(b.getContext(), members));
  program.setLinkage(LLVM::Linkage::External);
  initialize(program, members.size(), [&](size_t i) -> Value {
    if (i < numbers.size())
      return LLVM::ConstantOp::create(b, i64, numbers[i]);
    if (LLVM::GlobalOp table = tables[i - numbers.size()])
      return LLVM::AddressOfOp::create(b, table);
    return LLVM::ZeroOp::create(b, pointer);
  });
}
