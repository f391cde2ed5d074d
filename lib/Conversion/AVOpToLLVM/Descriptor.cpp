//===- Descriptor.cpp - Buffers and streams as constant data --------------===//

#include "Descriptor.h"

#include "Constants.h"
#include "cel/Dialect/AVOp/Transforms/Passes.h"
#include "cel/Runtime/Program.h"
#include "cel/Target/Machine.h"
#include "cel/Target/Program.h"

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

void Descriptor::addBuffer(BufferOp buffer, runtime::Reading reading) {
  runtime::Buffer row{};
  row.role = runtime::Role(buffer.getRole());
  row.label = addText(buffer.getLabel().value_or(""));
  row.bytes = buffer.getBytes();
  row.offset = buffer.getOffset().value_or(0);
  row.sparse = buffer.getSparse();
  row.reading = reading;
  row.count = buffer.getCount().value_or(runtime::unknown);
  if (auto positions = buffer.getPositions())
    row.positions = addList(*positions);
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

runtime::Op Descriptor::addLaunch(RunOp run, SymbolTable &symbols) {
  Launch launch = Launch::of(symbols.lookup(run.getKernel()));
  int64_t sharedBytes = 0;
  SmallVector<int64_t> rows;
  for (BoxAttr box : run.getBoxRange())
    if (auto buffer = symbols.lookup<BufferOp>(box.getBuffer().getAttr());
        buffer.getRole() == Role::local)
      sharedBytes = buffer.getBytesAttr().getInt();
    else
      rows.push_back(bufferRows.at(box.getBuffer()));
  runtime::Op op{
      0, std::ssize(entries),
      addList({launch.blocks, launch.threads, sharedBytes, std::ssize(rows)})};
  addList(rows);
  addList(std::ssize(run.getIndices()));
  addList(run.getIndices());
  entries.push_back({run.getKernelAttr().getAttr(), 0, rows});
  addKernelName(run.getKernel());
  return op;
}

void Descriptor::addStream(
    StreamOp stream, SymbolTable &symbols,
    const llvm::MapVector<Operation *, runtime::Transfer> &transfers) {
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
    if (auto run = dyn_cast<RunOp>(op); run && forDevice) {
      append(ops, addLaunch(run, symbols));
    } else if (run) {
      append(ops, runtime::Op{int64_t(run.getCore().value_or(0)), addEntry(run),
                              addList(run.getIndices())});
    } else if (auto nop = dyn_cast<NopOp>(op)) {
      append(ops, runtime::Op{int64_t(nop.getCore()), runtime::noKernel, 0});
    } else {
      append(ops,
             runtime::Op{0, runtime::transferKernel, std::ssize(integers)});
      append(integers, transfers.lookup(&op));
    }
    ++row.numOps;
  }
  append(streams, row);
  numOps += row.numOps;
  ++numStreams;
}

/// The streams that use each buffer.
static DenseMap<Attribute, SmallPtrSet<Operation *, 2>>
findStreams(ModuleOp module) {
  DenseMap<Attribute, SmallPtrSet<Operation *, 2>> users;
  for (StreamOp stream : module.getOps<StreamOp>())
    for (RunOp run : stream.getOps<RunOp>())
      for (BoxAttr box : run.getBoxRange())
        users[box.getBuffer()].insert(stream);
  return users;
}

Descriptor::Descriptor(ModuleOp module)
    : forDevice(target::isForDevice(module)) {
  auto text = module->getAttrOfType<StringAttr>(explanationAttrName);
  explanation = addText(text ? text.getValue() : "");
  auto users = findStreams(module);
  auto prepares = [](Operation *op) {
    return cast<StreamOp>(op).getPrepares().has_value();
  };
  for (BufferOp buffer : module.getOps<BufferOp>()) {
    using enum runtime::Reading;
    // The launch asks for shared memory.
    if (forDevice && buffer.getRole() == Role::local)
      continue;
    const auto &own = users[FlatSymbolRefAttr::get(buffer)];
    bool isShared = buffer.getRole() == Role::parameter && own.size() > 1;
    addBuffer(buffer, !isShared                     ? Direct
                      : llvm::all_of(own, prepares) ? Together
                                                    : Copied);
  }
  auto transfers = describeTransfers(module);
  SymbolTable symbols(module);
  for (StreamOp stream : module.getOps<StreamOp>())
    addStream(stream, symbols, transfers);
}

void Descriptor::emit(SymbolTable &symbols,
                      ArrayRef<LLVM::LLVMFuncOp> functions,
                      LLVM::GlobalOp schedule) const {
  Constants data(symbols);
  LLVM::GlobalOp kernels = forDevice
                               ? LLVM::GlobalOp()
                               : data.addRecord("cel.kernels", {}, functions);
  std::array<int64_t, 6> numbers{runtime::programVersion,
                                 bufferRows.size(),
                                 numStreams,
                                 std::ssize(kernelNames),
                                 explanation,
                                 forDevice ? std::ssize(strings)
                                           : runtime::unknown};
  std::array tables{
      data.addTable("cel.buffers", buffers),
      data.addTable("cel.streams", streams), data.addTable("cel.ops", ops),
      kernels, data.addTable("cel.kernel_names", kernelNames),
      data.addTable("cel.integers", integers),
      // --cel-emit-ptx fills in the last text.
      data.addText(mlir::cel::stringsSymbol,
                   forDevice ? strings + '\0' : strings),
      // Filled in when an object's target is chosen.
      data.addText("cel.cpu_features", StringRef("", 1)), schedule};
  static_assert(sizeof(CelProgram) == sizeof(numbers) + 8 * tables.size());
  data.addRecord(programSymbol, numbers, tables)
      .setLinkage(LLVM::Linkage::External);
}
