#include "core/text.hpp"
#include "sql/drivers/drivers.hpp"

namespace holdfast::sql {
namespace {

// SQLite's rules of affinity, in their order. It has no boolean, and stores one as an integer.
Column::Type type_of(const std::string& declared) {
  const std::string type = core::lower_case(declared);
  const auto has = [&](std::string_view part) { return type.find(part) != std::string::npos; };
  if (has("int") || has("bool")) return Column::Type::integer;
  if (has("char") || has("clob") || has("text")) return Column::Type::text;
  if (has("real") || has("floa") || has("doub")) return Column::Type::real;
  return Column::Type::other;
}

void add_keys(const Query& query, Schema& schema) {
  const std::vector<Value> table{schema.name.table};
  for (const auto& row :
       query("SELECT name FROM pragma_table_info(?) WHERE pk ORDER BY pk", table).rows) {
    schema.add_key_column("", true, text_of(row[0]));
  }
  for (const auto& row : query(R"(
      SELECT i.name, c.name,
             i.partial OR EXISTS (SELECT 1 FROM pragma_index_info(i.name) WHERE cid < 0)
      FROM pragma_index_list(?) i, pragma_index_info(i.name) c
      WHERE i."unique" ORDER BY i.seq, c.seqno)",
                               table)
                             .rows) {
    if (number_of(row[2]) == 0) {
      schema.add_key_column(text_of(row[0]), false, text_of(row[1]));
    } else {
      for (Column& column : schema.columns) column.constrained = true;
    }
  }
  for (const auto& row : query(R"(SELECT "from" FROM pragma_foreign_key_list(?))", table).rows) {
    schema.constrain(text_of(row[0]));
  }
}

}  // namespace

std::optional<Schema> describe_sqlite(const Query& query, const TableName& name) {
  const Result tables = query(R"(
      SELECT name, sql, EXISTS (SELECT 1 FROM sqlite_master
                                WHERE type = 'trigger' AND tbl_name = t.name COLLATE NOCASE)
      FROM sqlite_master t WHERE type = 'table' AND name = ? COLLATE NOCASE)",
                              {name.table});
  if (tables.rows.empty() || !(name.schema.empty() || name.schema == "main")) return std::nullopt;
  const std::vector<Value>& table = tables.rows.front();
  Schema schema{.name = {"main", text_of(table[0])}};
  if (number_of(table[2]) != 0) schema.effects = Schema::Effects::some;
  // No catalogue lists the CHECK constraints, so the mere word has to count.
  const bool checked = core::lower_case(text_of(table[1])).find("check") != std::string::npos;

  const Result columns =
      query(R"(SELECT name, type, "notnull", hidden FROM pragma_table_xinfo(?))", {table[0]});
  for (const auto& row : columns.rows) {
    Column& column = schema.columns.emplace_back(Column{.name = text_of(row[0]),
                                                        .type = type_of(text_of(row[1])),
                                                        .nullable = number_of(row[2]) == 0,
                                                        .constrained = checked});
    if (column.type == Column::Type::text) column.plain_length = 1 << 20;
    if (number_of(row[3]) != 0) schema.effects = Schema::Effects::some;
  }
  add_keys(query, schema);
  return schema;
}

}  // namespace holdfast::sql
