#include "profile/source_facts.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

#include "base/files.hpp"
#include "base/hash.hpp"

namespace glowplug {
namespace {

using Kind = RiskyLine::Kind;

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::ranges::any_of(parts, [&](auto part) { return contains(text, part); });
}

bool is_name_letter(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

// A statement with the insides of its string literals taken out, and those insides.
struct Statement {
  std::string code;
  Strings literals;
  bool is_indented = false;
};

std::size_t read_literal(std::string_view text, std::size_t start, Statement& statement) {
  const std::string triple(3, text[start]);
  const std::string quote = text.substr(start, 3) == triple ? triple : triple.substr(2);
  std::size_t end = start + quote.size();
  while (end < text.size() && text.substr(end, quote.size()) != quote && (quote == triple || text[end] != '\n')) {
    end += text[end] == '\\' ? 2 : 1;
  }
  end = std::min(end, text.size());
  statement.literals.emplace_back(text.substr(start + quote.size(), end - start - quote.size()));
  statement.code += "''";
  return end + quote.size() - 1;
}

std::vector<Statement> split_statements(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  std::vector<Statement> statements(1);
  int depth = 0;
  for (std::size_t index = 0; index < text.size(); ++index) {
    Statement& statement = statements.back();
    const char letter = text[index];
    if (letter == '#') {
      index = std::min(text.find('\n', index), text.size()) - 1;
    } else if (letter == '"' || letter == '\'') {
      index = read_literal(text, index, statement);
    } else if (letter == '\\') {
      index = std::min(text.find('\n', index), text.size());
    } else if (depth == 0 && (letter == '\n' || letter == ';')) {
      statements.push_back({.is_indented = letter == ';' && (statement.is_indented || contains(statement.code, ":"))});
    } else if (std::isspace(static_cast<unsigned char>(letter)) != 0) {
      const bool starts_line = index == 0 || text[index - 1] == '\n';
      if (statement.code.empty() && starts_line) statement.is_indented = true;
      if (!statement.code.empty() && is_name_letter(statement.code.back())) statement.code += ' ';
    } else {
      depth = std::max(0, depth + (contains("([{", {&letter, 1}) ? 1 : contains(")]}", {&letter, 1}) ? -1 : 0));
      if (!is_name_letter(letter) && letter != '.' && statement.code.ends_with(' ')) statement.code.pop_back();
      statement.code += letter;
    }
  }
  return statements;
}

Strings imported_modules(const std::string& code) {
  if (code.starts_with("from ") && contains(code, "import")) return {words(code)[1]};
  Strings modules;
  for (const auto& part : code.starts_with("import ") ? split(code.substr(7), ',') : Strings()) {
    if (!trim(part).empty()) modules.push_back(words(part)[0]);
  }
  return modules;
}

bool writes_variable(const std::string& code) {
  const auto subscript = code.find("environ[");
  const auto closing = code.find("]=", subscript);
  const bool is_assigned = subscript != std::string::npos && closing != std::string::npos && code[closing + 2] != '=';
  return is_assigned || (subscript != std::string::npos && has_any(code, {"]+=", "del "})) ||
         has_any(code, {"environ.setdefault(", "environ.update(", "environ.pop(", "environ.clear(",
                        "environ|=", "putenv(", "unsetenv(", "load_dotenv("});
}

// `opening` ends with the marks of a literal.
Strings literals_after(const Statement& statement, std::string_view opening) {
  const std::string& code = statement.code;
  Strings found;
  for (auto place = code.find(opening); place != std::string::npos; place = code.find(opening, place + 1)) {
    found.push_back(statement.literals[std::count(code.begin(), code.begin() + place, '\'') / 2]);
  }
  return found;
}

RiskyLine variable_risk(const Statement& statement, RiskyLine line) {
  for (const std::string_view opening : {"environ[''", "setdefault(''", "pop(''", "putenv(''", "unsetenv(''"}) {
    const Strings names = literals_after(statement, opening);
    if (line.variable.empty() && !names.empty()) line.variable = names.front();
  }
  const std::string_view code = trim(statement.code);
  const std::string_view call = code.starts_with("os.") ? code.substr(3) : code;
  line.is_constant = !statement.is_indented && (call == "environ['']=''" || call == "environ.setdefault('','')");
  return line;
}

bool names_a_gpu_by_number(const Statement& statement) {
  const auto has_number = [](const std::string& literal) { return contains(literal, "cuda:"); };
  return std::ranges::any_of(statement.literals, has_number) ||
         has_any(statement.code, {"set_device(", "cuda.device("}) ||
         (contains(statement.code, ".cuda(") && !contains(statement.code, ".cuda()"));
}

void add_risks(const Statement& statement, const std::string& digest, std::vector<RiskyLine>& risks) {
  const std::string& code = statement.code;
  if (writes_variable(code)) risks.push_back(variable_risk(statement, {Kind::variable, digest}));
  if (has_any(code, {"sys.path.", "sys.path=", "sys.path+=", "sys.path[:", "addsitedir(", "sys.meta_path", "chdir("}) ||
      code.starts_with("sys.modules")) {
    risks.push_back({Kind::search_path, digest, "", !contains(lowercase(code), "arg")});
  }
  if (has_any(code,
              {"fork(", "Pool(", "Process(", "PoolExecutor(", "start_method(", "get_context(", "start_processes("})) {
    risks.push_back({Kind::fork, digest});
  }
  if (contains(code, "benchmark="))
    risks.push_back({Kind::tuning, digest, "", code.ends_with("True") || code.ends_with("False")});
  if (names_a_gpu_by_number(statement))
    risks.push_back({Kind::device, digest, "", !has_any(code, {"f''", "arg", "+", "%"})});
}

// Such as `matplotlib.use("Agg")` or `numpy.float = float`.
bool may_steer_an_import(const std::string& code) {
  const auto end = std::ranges::find_if_not(code, is_name_letter);
  return (end != code.end() && *end == '.' && !code.starts_with("self.")) || has_any(code, {"setattr(", "patch"});
}

}  // namespace

SourceFacts scan_source(std::string_view text) {
  SourceFacts facts{.digest = digest(text)};
  std::string preamble;
  for (const Statement& statement : split_statements(text)) {
    if (statement.code.empty()) continue;
    const std::string line_digest = digest(statement.code + join(statement.literals, "\n")).substr(0, 12);
    for (const auto& module : imported_modules(statement.code)) {
      facts.imports.push_back({module, statement.is_indented ? "" : preamble});
    }
    add_risks(statement, line_digest, facts.risks);
    if (!statement.is_indented && may_steer_an_import(statement.code))
      preamble = digest(preamble + line_digest).substr(0, 12);
    for (const std::string_view opening : {"environ[''", "environ.get(''", "getenv(''"}) {
      for (auto& name : literals_after(statement, opening)) facts.variables_named.push_back(std::move(name));
    }
  }
  return facts;
}

SourceFacts scan_source_file(const std::string& path, const SourceFacts& known) {
  constexpr off_t largest_scanned = 4 << 20;
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return {};
  const std::string stamp =
      fmt::format("{} {} {}.{}", status.st_ino, status.st_size, status.st_ctim.tv_sec, status.st_ctim.tv_nsec);
  if (stamp == known.stamp) return known;
  const bool is_code = status.st_size <= largest_scanned && !path.ends_with(".so");
  SourceFacts facts = is_code ? scan_source(try_read_file(path).value_or("")) : SourceFacts{.digest = digest(stamp)};
  // File times tick coarsely, so a file this fresh could change again and keep its stamp.
  if (std::time(nullptr) - status.st_ctim.tv_sec > 2) facts.stamp = stamp;
  return facts;
}

}  // namespace glowplug
