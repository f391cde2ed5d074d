//===- Syntax.cpp - PTX's tokens, types and mnemonics ---------------------===//

#include "Syntax.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>

using namespace standin;
using std::string_view;

static bool isSeparator(char c) {
  static constexpr auto table = [] {
    std::array<bool, 256> table = {};
    for (char separator : string_view(" \t\r\n,;:()[]{}+@!=|<>"))
      table[separator] = true;
    return table;
  }();
  return table[uint8_t(c)];
}

Tokens::Tokens(string_view text) {
  for (uint32_t line = 1; !text.empty();) {
    size_t length = 1;
    if (text.starts_with("//") || text.starts_with(".loc\t") ||
        text.starts_with(".file")) {
      length = text.find('\n');
    } else if (text[0] > ' ') {
      if (text[0] == '"')
        length = text.find('"', 1) + 1;
      else if (!isSeparator(text[0]))
        length = std::ranges::find_if(text, isSeparator) - text.begin();
      require(length, Code::InvalidPTX, "a string that does not end");
      tokens.push_back({text.substr(0, length), line});
    }
    line += text[0] == '\n';
    text.remove_prefix(std::min(length, text.size()));
  }
}

string_view Tokens::next() {
  require(!atEnd(), Code::InvalidPTX, "the text ends too soon");
  return tokens[position++].text;
}

bool Tokens::accept(string_view text) {
  bool found = peek() == text;
  position += found;
  return found;
}

void Tokens::expect(string_view text) {
  if (string_view found = next(); found != text)
    refuse("expected " + std::string(text) + " but found", found);
}

bool Tokens::atNumber() const {
  return !atEnd() && (std::isdigit(peek()[0]) || peek()[0] == '-');
}

Word Tokens::number() {
  string_view text = next(), digits = text;
  bool negative = digits.starts_with('-');
  digits.remove_prefix(negative);
  digits.remove_suffix(digits.ends_with('U'));
  bool hex = digits.size() > 2 && digits[0] == '0' && std::isalpha(digits[1]);
  digits.remove_prefix(hex ? 2 : 0);
  Word value = 0;
  auto [end, error] =
      std::from_chars(digits.begin(), digits.end(), value, hex ? 16 : 10);
  if (end != digits.end() || error != std::errc())
    refuse("expected a number but found", text);
  return negative ? -value : value;
}

uint32_t Tokens::line() const {
  return position ? tokens[position - 1].line : 1;
}

void standin::refuse(string_view what, string_view name) {
  fail(Code::InvalidPTX, std::string(what) + " " + std::string(name));
}

std::optional<Type> Type::parse(string_view name) {
  name.remove_prefix(name.starts_with('.'));
  if (name == "pred")
    return Type{'p', 1};
  if (name.empty() || string_view("busf").find(name[0]) == name.npos)
    return {};
  for (unsigned bits = name[0] == 'f' ? 32 : 8; bits <= 64; bits *= 2)
    if (name.substr(1) == std::to_string(bits))
      return Type{name[0], bits};
  return {};
}

Mnemonic::Mnemonic(string_view text) : text(text) {
  size_t end = text.find('.');
  op = text.substr(0, end);
  while (end != text.npos) {
    size_t start = end + 1;
    end = text.find('.', start);
    modifiers.push_back(text.substr(start, end - start));
  }
}

bool Mnemonic::take(string_view modifier) {
  return std::erase(modifiers, modifier);
}

Type Mnemonic::takeType() {
  auto type = Type::parse(modifiers.empty() ? "" : modifiers.back());
  if (!type)
    refuse();
  modifiers.pop_back();
  return *type;
}

Space Mnemonic::takeSpace() {
  return take("global")   ? Space::Global
         : take("shared") ? Space::Shared
         : take("local")  ? Space::Local
         : take("const")  ? Space::Const
                          : Space::Generic;
}

void Mnemonic::finish() const {
  if (!modifiers.empty())
    refuse();
}

void Mnemonic::refuse() const {
  standin::refuse("unsupported instruction", text);
}
