#include <algorithm>

#include "sql/drivers/drivers.hpp"
#include "sql/drivers/postgres_values.hpp"

namespace holdfast::sql {
namespace {

using Type = Column::Type;

void set_type(Column& column, std::int64_t type, std::int64_t modifier) {
  constexpr std::int64_t fits_any_index = 1000;
  switch (type) {
    case pg_int2:
      return column.set_integer(16);
    case pg_int4:
      return column.set_integer(32);
    case pg_int8:
      return column.set_integer(64);
    case pg_text:
    case pg_varchar:
      // A VARCHAR's modifier is its length plus four.
      column.plain_length = static_cast<std::size_t>(
          modifier < 0 ? fits_any_index : std::min(modifier - 4, fits_any_index));
      [[fallthrough]];
    case pg_bpchar:
      column.type = Type::text;
      break;
    case pg_bool:
      column.type = Type::boolean;
      break;
    case pg_bytea:
      column.type = Type::blob;
      break;
    case pg_float4:
    case pg_float8:
      column.type = Type::real;
      break;
    case pg_numeric:
      column.type = Type::decimal;
      break;
    default:
      break;  // the server reads any other type, timestamps too, from text in its own way
  }
}

}  // namespace

std::optional<Schema> describe_postgres(const Query& query, const std::string& quoted_name) {
  // Bit 16 of a trigger's type stands for UPDATE. Foreign keys are the internal triggers.
  const Result tables = query(R"(
      SELECT c.oid, n.nspname, c.relname,
             c.relkind <> 'r' OR c.relhasrules OR c.relhassubclass OR c.relrowsecurity
             OR c.relispartition
             OR EXISTS (SELECT FROM pg_trigger
                        WHERE tgrelid = c.oid AND NOT tgisinternal AND tgtype & 16 <> 0)
             OR EXISTS (SELECT FROM pg_attribute WHERE attrelid = c.oid AND attgenerated <> '')
      FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
      WHERE c.oid = to_regclass(?))",
                              {quoted_name});
  if (tables.rows.empty()) return std::nullopt;
  const std::vector<Value>& table = tables.rows.front();
  Schema schema{.name = {text_of(table[1]), text_of(table[2])}};
  if (number_of(table[3]) != 0) schema.effects = Schema::Effects::some;

  // A domain, and an index on an expression, can refuse a value as a constraint does.
  const Result columns = query(R"(
      SELECT a.attname, COALESCE(NULLIF(t.typbasetype, 0), t.oid),
             GREATEST(a.atttypmod, t.typtypmod), a.attnotnull,
             t.typtype = 'd'
             OR EXISTS (SELECT FROM pg_constraint WHERE conrelid = a.attrelid AND contype <> 'n'
                        AND (a.attnum = ANY (conkey) OR 0 = ANY (conkey)))
             OR EXISTS (SELECT FROM pg_index WHERE indrelid = a.attrelid
                        AND (indexprs IS NOT NULL OR (indisunique AND indpred IS NOT NULL)))
      FROM pg_attribute a JOIN pg_type t ON t.oid = a.atttypid
      WHERE a.attrelid = ? AND a.attnum > 0 AND NOT a.attisdropped ORDER BY a.attnum)",
                               {table[0]});
  for (const auto& row : columns.rows) {
    set_type(schema.columns.emplace_back(Column{.name = text_of(row[0]),
                                                .nullable = number_of(row[3]) == 0,
                                                .constrained = number_of(row[4]) != 0}),
             number_of(row[1]), number_of(row[2]));
  }

  const Result keys = query(R"(
      SELECT i.indexrelid, i.indisprimary, a.attname
      FROM pg_index i CROSS JOIN generate_series(0, i.indnkeyatts - 1) place
      JOIN pg_attribute a ON a.attrelid = i.indrelid AND a.attnum = i.indkey[place]
      WHERE i.indrelid = ? AND i.indisunique AND i.indisvalid AND i.indexprs IS NULL
        AND i.indpred IS NULL
      ORDER BY i.indexrelid, place)",
                            {table[0]});
  for (const auto& row : keys.rows) {
    schema.add_key_column(text_of(row[0]), number_of(row[1]) != 0, text_of(row[2]));
  }
  return schema;
}

}  // namespace holdfast::sql
