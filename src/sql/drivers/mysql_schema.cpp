#include <map>

#include <fmt/core.h>

#include "core/text.hpp"
#include "sql/drivers/drivers.hpp"

namespace holdfast::sql {
namespace {

using Type = Column::Type;

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

void set_type(Column& column, const std::string& type, const std::string& full_type,
              std::int64_t length) {
  static const std::map<std::string_view, int> integer_bits{
      {"tinyint", 8}, {"smallint", 16}, {"mediumint", 24}, {"int", 32}, {"bigint", 64}};
  if (const auto bits = integer_bits.find(type); bits != integer_bits.end()) {
    column.set_integer(bits->second, contains(full_type, "unsigned"));
  } else if (type == "varchar" || type.ends_with("text")) {
    column.type = Type::text;
    // A TEXT's length counts bytes, and a character may take four.
    column.plain_length = static_cast<std::size_t>(type == "varchar" ? length : length / 4);
  } else if (type == "char" || type == "enum" || type == "set" || type == "uuid") {
    column.type = Type::text;
  } else if (type.ends_with("blob") || type.ends_with("binary")) {
    column.type = Type::blob;
  } else if (type == "float" || type == "double") {
    column.type = Type::real;
  } else if (type == "decimal") {
    column.type = Type::decimal;
  } else if (type == "datetime" || type == "timestamp") {
    column.type = Type::timestamp;
  }
}

// Triggers are listed only to a user with the TRIGGER privilege. Grants through a role are not
// listed either, and a partial revoke may cut into a global grant: then nothing is certain.
bool sees_triggers(const Query& query, const TableName& name) {
  const std::string account = text_of(query("SELECT CURRENT_USER()", {}).rows.at(0).at(0));
  const std::size_t at = account.rfind('@');
  const std::string me = fmt::format("'{}'@'{}'", account.substr(0, at), account.substr(at + 1));
  const Result grants = query(R"(
      SELECT (SELECT COUNT(*) FROM information_schema.user_privileges
              WHERE grantee = ? AND privilege_type = 'TRIGGER'),
             (SELECT COUNT(*) FROM information_schema.table_privileges
              WHERE grantee = ? AND privilege_type = 'TRIGGER'
                AND CAST(table_schema AS BINARY) = ? AND CAST(table_name AS BINARY) = ?),
             (SELECT MIN(granted) FROM (
                SELECT MAX(privilege_type = 'TRIGGER') AS granted
                FROM information_schema.schema_privileges
                WHERE grantee = ? AND ? LIKE CAST(table_schema AS BINARY)
                GROUP BY table_schema) patterns))",
                              {me, me, name.schema, name.table, me, name.schema});
  const std::vector<Value>& found = grants.rows.at(0);
  if (number_of(found[1]) > 0 || number_of(found[2]) > 0) return true;
  const Result revokes = query("SHOW VARIABLES LIKE 'partial_revokes'", {});
  return number_of(found[0]) > 0 && (revokes.rows.empty() || text_of(revokes.rows[0][1]) == "OFF");
}

// MariaDB hides its list of constraints from most users, but not the table's definition.
void read_definition(const Query& query, const Dialect& dialect, Schema& schema) {
  std::string definition;
  try {
    definition =
        text_of(query("SHOW CREATE TABLE " + dialect.quote(schema.name), {}).rows.at(0).at(1));
  } catch (const DatabaseError&) {
    schema.effects = Schema::Effects::some;  // the user has rights on some columns only
  }
  if (contains(definition, "SYSTEM VERSIONING") || contains(definition, "PARTITION BY")) {
    schema.effects = Schema::Effects::some;
  }
  for (const std::string_view line : core::split(definition, '\n')) {
    if (!contains(line, "CHECK (")) continue;
    const std::string check = core::lower_case(line);
    for (Column& column : schema.columns) {
      const bool plain_name = core::percent_encode(column.name) == column.name;
      if (!plain_name || contains(check, core::lower_case(column.name))) column.constrained = true;
    }
  }
}

}  // namespace

std::optional<Schema> describe_mysql(const Query& query, const Dialect& dialect,
                                     const TableName& name) {
  const auto about = [&](std::string_view sql) {
    return query(sql, {name.schema, name.table}).rows;
  };
  const auto tables = about(R"(
      SELECT t.table_schema, t.table_name, t.engine, e.transactions
      FROM information_schema.tables t LEFT JOIN information_schema.engines e USING (engine)
      WHERE t.table_schema = ? AND t.table_name = ?)");
  if (tables.empty()) return std::nullopt;
  Schema schema{.name = {text_of(tables[0][0]), text_of(tables[0][1])}};
  if (text_of(tables[0][3]) == "NO") {
    throw ConfigError{fmt::format(
        "table {}: its engine, {}, has no transactions; mend it with: ALTER TABLE {} ENGINE = "
        "InnoDB",
        core::quote(name.table), text_of(tables[0][2]), printable(dialect.quote(schema.name)))};
  }

  const auto triggers = about(R"(
      SELECT 1 FROM information_schema.triggers
      WHERE event_object_schema = ? AND event_object_table = ? AND event_manipulation = 'UPDATE')");
  if (!sees_triggers(query, schema.name)) schema.effects = Schema::Effects::hidden;
  if (!triggers.empty()) schema.effects = Schema::Effects::some;

  for (const auto& row : about(R"(
      SELECT column_name, data_type, column_type, character_maximum_length, is_nullable, extra
      FROM information_schema.columns WHERE table_schema = ? AND table_name = ?
      ORDER BY ordinal_position)")) {
    Column& column = schema.columns.emplace_back(
        Column{.name = text_of(row[0]), .nullable = text_of(row[4]) == "YES"});
    set_type(column, text_of(row[1]), text_of(row[2]), number_of(row[3]));
    const std::string extra = core::lower_case(text_of(row[5]));
    if (contains(extra, "on update") || contains(extra, " generated")) {
      schema.effects = Schema::Effects::some;
    }
  }
  for (const auto& row : about(R"(
      SELECT index_name, column_name, non_unique FROM information_schema.statistics
      WHERE table_schema = ? AND table_name = ? ORDER BY index_name, seq_in_index)")) {
    // A foreign key, even one that this user cannot see, needs an index at both ends.
    schema.constrain(text_of(row[1]));
    if (row[1].is_null()) schema.effects = Schema::Effects::some;  // an index on an expression
    if (number_of(row[2]) == 0) {
      schema.add_key_column(text_of(row[0]), text_of(row[0]) == "PRIMARY", text_of(row[1]));
    }
  }
  read_definition(query, dialect, schema);
  return schema;
}

}  // namespace holdfast::sql
