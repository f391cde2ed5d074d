//===- KernelParser.cpp - Reads the body of a kernel ----------------------===//

#include "Builder.h"
#include "Declarations.h"

#include <algorithm>
#include <utility>

using namespace standin;
using std::string_view;

namespace {

using Scope = std::unordered_map<string_view, Symbol>;

/// The names of one function, or of one call that is being inlined.
struct Frame {
  std::vector<Scope> scopes = {Scope()};
  std::unordered_map<string_view, uint32_t> labels;
  std::unordered_map<string_view, std::vector<string_view>> targetLists;
  /// The branches, with their labels. A return has none.
  std::vector<std::pair<uint32_t, string_view>> jumps;
};

class KernelParser {
public:
  KernelParser(Tokens &tokens, const Declarations &module, Kernel &kernel)
      : tokens(tokens), module(module), kernel(kernel), builder(kernel) {}

  void parse(const Function &entry);

private:
  Symbol declareParameter(const Variable &variable);
  Symbol declareShared(const Variable &variable);
  Symbol lookUp(string_view name, Frame &frame);
  Symbol parseValue(Frame &frame);
  Operand parseOperand(Frame &frame);
  void parseRegisters(Scope &scope);
  void parseDirective(string_view directive, Frame &frame);
  void parseLabel(string_view label, Frame &frame);
  void parseCall(Frame &frame);
  void parseStatement(string_view first, Frame &frame);
  void parseBody(const Function &function, Frame &frame);
  void resolveJumps(Frame &frame);

  Tokens &tokens;
  const Declarations &module;
  Kernel &kernel;
  Builder builder;
  Scope sharedVariables;
  std::vector<string_view> callers;
  Word localTop = 0;
};

} // namespace

Symbol KernelParser::declareParameter(const Variable &variable) {
  Word count = (variable.size + 7) / 8;
  return {builder.allocate(count), count, 64, /*isParameter=*/true};
}

Symbol KernelParser::declareShared(const Variable &variable) {
  auto [symbol, isNew] = sharedVariables.try_emplace(variable.name);
  if (isNew)
    symbol->second.slot =
        variable.size ? builder.constant(originOf(Space::Shared) +
                                         place(variable, kernel.sharedBytes))
                      : DynamicShared;
  return symbol->second;
}

Symbol KernelParser::lookUp(string_view name, Frame &frame) {
  // %r12 is the thirteenth of the range that was declared as %r<N>.
  string_view stem = name.substr(0, name.find_last_not_of("0123456789") + 1);
  Word index = 0;
  for (char digit : name.substr(stem.size()))
    index = 10 * index + (digit - '0');
  for (auto scope = frame.scopes.rbegin(); scope != frame.scopes.rend();
       ++scope) {
    if (auto found = scope->find(stem); found != scope->end() &&
                                        index < found->second.count &&
                                        !found->second.isParameter)
      return {Slot(found->second.slot + index), 1, found->second.bits};
    if (auto found = scope->find(name); found != scope->end())
      return found->second;
  }
  if (auto found = module.addresses.find(name); found != module.addresses.end())
    return {builder.constant(found->second)};
  if (auto found = module.shared.find(name); found != module.shared.end())
    return declareShared(found->second);

  for (auto [prefix, first] :
       {std::pair<string_view, Slot>{"%tid.", ThreadIndex},
        {"%ctaid.", BlockIndex},
        {"%ntid.", BlockSize},
        {"%nctaid.", GridSize}})
    if (name.starts_with(prefix) && name.back() >= 'x' && name.back() <= 'z')
      return {first + (name.back() - 'x')};
  if (name == "%laneid")
    return {LaneIndex};
  if (name == "WARP_SZ")
    return {builder.constant(warpSize)};
  if (name == "_")
    return {Discarded};
  refuse("unknown operand", name);
}

Symbol KernelParser::parseValue(Frame &frame) {
  if (tokens.atNumber())
    return {builder.constant(tokens.number())};
  return lookUp(tokens.next(), frame);
}

Operand KernelParser::parseOperand(Frame &frame) {
  Operand operand;
  bool isAddress = tokens.accept("["), isVector = tokens.accept("{");
  do
    operand.parts.push_back(parseValue(frame));
  while (tokens.accept(isVector ? "," : "|"));
  if (tokens.accept("+"))
    operand.offset = tokens.number();
  if (isAddress || isVector)
    tokens.expect(isVector ? "}" : "]");
  return operand;
}

void KernelParser::parseRegisters(Scope &scope) {
  string_view typeName = tokens.next();
  auto type = Type::parse(typeName);
  if (!type)
    refuse("unsupported type", typeName);
  do {
    string_view name = tokens.next();
    Word count = 1;
    if (tokens.accept("<")) {
      count = tokens.number();
      tokens.expect(">");
    }
    scope[name] = {builder.allocate(count), count, type->bits};
  } while (tokens.accept(","));
}

void KernelParser::parseDirective(string_view directive, Frame &frame) {
  Scope &scope = frame.scopes.back();
  if (directive == ".reg") {
    parseRegisters(scope);
  } else if (directive == ".pragma") {
    tokens.next();
  } else if (directive == ".param") {
    Variable variable = parseVariable(tokens);
    scope[variable.name] = declareParameter(variable);
  } else if (directive == ".shared") {
    Variable variable = parseVariable(tokens);
    scope[variable.name] = declareShared(variable);
  } else if (directive == ".local") {
    Variable variable = parseVariable(tokens);
    Word address = originOf(Space::Local) + place(variable, localTop);
    scope[variable.name] = {builder.constant(address)};
    kernel.localBytes = std::max(kernel.localBytes, localTop);
  } else {
    refuse("unsupported directive", directive);
  }
  tokens.expect(";");
}

void KernelParser::parseLabel(string_view label, Frame &frame) {
  if (!tokens.accept(".branchtargets")) {
    frame.labels[label] = kernel.code.size();
    return;
  }
  do
    frame.targetLists[label].push_back(tokens.next());
  while (tokens.accept(","));
  tokens.expect(";");
}

/// Inlines the callee, whose parameters are then the caller's own.
void KernelParser::parseCall(Frame &frame) {
  require(!builder.statement.isGuarded, Code::InvalidPTX,
          "unsupported guard on a call");
  std::vector<Symbol> arguments;
  auto parseList = [&] {
    if (tokens.accept("("))
      for (; !tokens.accept(")"); tokens.accept(","))
        arguments.push_back(parseValue(frame));
  };
  parseList();
  tokens.accept(",");
  string_view name = tokens.next();
  tokens.accept(",");
  parseList();
  auto found = module.functions.find(name);
  if (found == module.functions.end())
    refuse("a call of the undefined function", name);
  if (std::ranges::count(callers, name))
    refuse("a recursive call of", name);
  tokens.expect(";");

  const Function &callee = found->second;
  if (arguments.size() != callee.results.size() + callee.parameters.size())
    refuse("the wrong number of arguments for", name);
  Frame inner;
  auto argument = arguments.begin();
  for (const auto *list : {&callee.results, &callee.parameters})
    for (const Variable &variable : *list)
      inner.scopes[0][variable.name] = *argument++;
  parseBody(callee, inner);
}

void KernelParser::parseStatement(string_view first, Frame &frame) {
  Instruction &statement = builder.statement = Instruction();
  statement.line = tokens.line();
  if (first == "@") {
    statement.isGuarded = true;
    statement.isGuardNegated = tokens.accept("!");
    statement.guard = parseValue(frame).slot;
    first = tokens.next();
  }
  Mnemonic name(first);
  if (name.op == "call")
    return parseCall(frame);
  if (name.op == "ret" || name.op == "bra" || name.op == "brx") {
    Slot index = name.op == "brx" ? parseValue(frame).slot : Zero;
    tokens.accept(",");
    frame.jumps.emplace_back(kernel.code.size(),
                             name.op == "ret" ? "" : tokens.next());
    builder.append(name.op == "brx" ? Instruction::Switch : Instruction::Branch)
        .sources[0] = index;
    return tokens.expect(";");
  }
  std::vector<Operand> operands;
  for (; !tokens.accept(";"); tokens.accept(","))
    operands.push_back(parseOperand(frame));
  builder.build(std::move(name), operands);
}

void KernelParser::resolveJumps(Frame &frame) {
  frame.labels[""] = kernel.code.size();
  auto resolve = [&](string_view label) {
    auto found = frame.labels.find(label);
    if (found == frame.labels.end())
      refuse("unknown label", label);
    return found->second;
  };
  for (auto [index, label] : frame.jumps) {
    Instruction &jump = kernel.code[index];
    if (jump.kind == Instruction::Branch) {
      jump.target = resolve(label);
      continue;
    }
    jump.target = kernel.tables.size();
    std::vector<uint32_t> &table = kernel.tables.emplace_back();
    for (string_view target : frame.targetLists[label])
      table.push_back(resolve(target));
  }
}

void KernelParser::parseBody(const Function &function, Frame &frame) {
  size_t resumption = std::exchange(tokens.position, function.body);
  Word callerLocals = localTop;
  callers.push_back(function.name);
  while (!frame.scopes.empty()) {
    string_view token = tokens.next();
    if (token == "{")
      frame.scopes.emplace_back();
    else if (token == "}")
      frame.scopes.pop_back();
    else if (token.starts_with('.'))
      parseDirective(token, frame);
    else if (tokens.accept(":"))
      parseLabel(token, frame);
    else
      parseStatement(token, frame);
  }
  resolveJumps(frame);
  callers.pop_back();
  localTop = callerLocals;
  tokens.position = resumption;
}

void KernelParser::parse(const Function &entry) {
  constexpr Word defaultSharedLimit = 48 << 10;
  kernel.name = entry.name;
  kernel.maxThreads = entry.maxThreads;
  kernel.requiredThreads = entry.requiredThreads;
  Frame frame;
  for (const Variable &variable : entry.parameters) {
    Symbol symbol = frame.scopes[0][variable.name] = declareParameter(variable);
    kernel.parameters.push_back({{}, variable.size});
    for (Slot i = 0; i < symbol.count; ++i)
      kernel.parameters.back().slots.push_back(symbol.slot + i);
  }
  parseBody(entry, frame);
  builder.statement.isGuarded = false;
  builder.append(Instruction::Exit);

  kernel.sharedBytes = (kernel.sharedBytes + 15) & -16;
  if (kernel.sharedBytes > defaultSharedLimit)
    refuse("over 48 KB of static shared memory in", entry.name);
  kernel.maxDynamicBytes = defaultSharedLimit - kernel.sharedBytes;
  shareSlots(kernel);
}

void standin::parseKernel(Tokens &tokens, const Declarations &module,
                          const Function &entry, Kernel &kernel) {
  KernelParser(tokens, module, kernel).parse(entry);
}
