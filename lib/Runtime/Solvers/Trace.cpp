//===- Trace.cpp - Records a pass over vectors as a cel model -------------===//

#include "Trace.h"

#include <array>
#include <bit>
#include <sstream>

using namespace cel::runtime;

static thread_local Trace *current = nullptr;

Trace::Trace(int64_t length) : length(length) { current = this; }
Trace::~Trace() { current = nullptr; }
Trace &Trace::get() { return *current; }

int Trace::add(const Node &node, void *array, double value) {
  nodes.push_back(node);
  inputs.push_back({array, value, node.type});
  return static_cast<int>(nodes.size() - 1);
}

int Trace::addScalar(Type type, double value) {
  if (type != Type::Mask)
    return add({Op::Scalar, type}, nullptr, value);
  int flag = addScalar(Type::F32, value);
  return add({Op::Ne, type, flag, add({Op::Constant, Type::F32})});
}

size_t Trace::addSum(int terms, double factor) {
  sums.emplace_back(add({Op::Sum, Type::F64, terms}), factor);
  return sums.size() - 1;
}

Trace::Call Trace::finish() const {
  Call call{{length, {}, {}}, {}, {}};
  std::vector<int> &results = call.model.results;
  for (auto [node, factor] : sums) {
    results.push_back(node);
    call.outputs.push_back({nullptr, factor});
  }
  auto addWritten = [&](const auto &list) {
    for (auto [array, before, now] : list)
      if (now.node != before) {
        results.push_back(now.node);
        call.outputs.push_back({array, 1});
      }
  };
  addWritten(std::get<0>(elements));
  addWritten(std::get<1>(elements));

  std::vector<bool> isLive(nodes.size());
  for (int result : results)
    isLive[result] = true;
  for (size_t i = nodes.size(); i-- > 0;)
    for (int operand : {nodes[i].a, nodes[i].b, nodes[i].c})
      if (isLive[i] && operand >= 0)
        isLive[operand] = true;
  std::vector<int> places(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!isLive[i])
      continue;
    places[i] = static_cast<int>(call.model.nodes.size());
    Node &node = call.model.nodes.emplace_back(nodes[i]);
    for (int *operand : {&node.a, &node.b, &node.c})
      *operand = *operand < 0 ? -1 : places[*operand];
    if (node.op == Op::Array || node.op == Op::Scalar)
      call.inputs.push_back(inputs[i]);
  }
  for (int &result : results)
    result = places[result];
  return call;
}

std::string Trace::Model::print() const {
  // In the order of `Op`.
  static constexpr std::array names{
      "",           "broadcast",  "constant",   "convert",    "neg",
      "abs",        "sqrt",       "not",        "add",        "sub",
      "mul",        "div",        "and",        "or",         "where",
      "compare eq", "compare ne", "compare lt", "compare le", "compare gt",
      "compare ge", "reduce"};
  static_assert(names.size() == static_cast<size_t>(Op::Sum) + 1);
  auto getType = [&](const Node &node, bool isScalar) {
    constexpr std::array elements{"i1>", "f32>", "f64>"};
    return "tensor<" + (isScalar ? "" : std::to_string(length) + "x") +
           elements[static_cast<size_t>(node.type)];
  };
  auto typeAt = [&](int i) {
    return getType(nodes[i], nodes[i].op == Op::Sum);
  };
  auto name = [](int i) { return "%" + std::to_string(i); };
  auto append = [](std::string &list, const std::string &item) {
    list += (list.empty() ? "" : ", ") + item;
  };

  std::string arguments, returned, types;
  std::ostringstream body;
  body.imbue(std::locale::classic());
  for (int i = 0; i < std::ssize(nodes); ++i) {
    const Node &node = nodes[i];
    std::string operands, label = "v" + std::to_string(i);
    bool isScalar = node.op == Op::Scalar;
    if (isScalar || node.op == Op::Array)
      append(arguments, (isScalar ? "%" + label : name(i)) + ": " +
                            getType(node, isScalar) + " {cel.variable = \"" +
                            label + "\"}");
    if (node.op == Op::Array)
      continue;
    for (int operand : {node.a, node.b, node.c})
      if (operand >= 0)
        append(operands, name(operand));
    body << "  " << name(i) << " = cel." << names[static_cast<size_t>(node.op)]
         << ' ' << operands;
    if (isScalar)
      body << '%' << label << " axes [] : " << getType(node, true) << " -> ";
    else if (node.op == Op::Constant)
      body << "0x" << std::hex << std::bit_cast<uint64_t>(node.value) << " : ";
    else if (node.op == Op::Convert || node.op == Op::Sum)
      body << (node.op == Op::Sum ? " axes [0] : " : " : ") << typeAt(node.a)
           << " -> ";
    else
      body << " : ";
    bool compares = node.op >= Op::Eq && node.op <= Op::Ge;
    body << typeAt(compares ? node.a : i) << '\n';
  }
  for (int result : results) {
    append(returned, name(result));
    append(types, typeAt(result));
  }
  return "func.func @pass(" + arguments + ") -> (" + types + ") {\n" +
         body.str() + "  return " + returned + " : " + types + "\n}\n";
}
