#include "rows/table.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "core/text.hpp"
#include "rows/call.hpp"

namespace holdfast::detail {
namespace {

using Effects = sql::Schema::Effects;

sql::TableName split_name(std::string_view name, const std::optional<std::string>& schema) {
  sql::TableName parts{schema.value_or(""), std::string{name}};
  if (!schema && name.find('.') != std::string_view::npos) {
    std::tie(parts.schema, parts.table) = core::split_once(name, '.');
  }
  if (parts.table.empty() || (parts.schema + parts.table).find('\0') != std::string::npos) {
    throw InvalidArgument{
        fmt::format("{} is no table name; write TABLE or SCHEMA.TABLE", core::quote(name))};
  }
  return parts;
}

void append(std::string& list, std::string_view separator, std::string_view item) {
  if (!list.empty()) list += separator;
  list += item;
}

bool all_changes(const Row& before, const Row& after, const auto& passes) {
  for (std::size_t at = 0; const Value& value : after.values()) {
    if (value != before.values()[at] && !passes(at, value)) return false;
    ++at;
  }
  return true;
}

}  // namespace

std::shared_ptr<TableState> TableState::open(const std::shared_ptr<DatabaseState>& database,
                                             std::string_view name, const TableOptions& options) {
  const sql::TableName parts = split_name(name, options.schema);
  const sql::Driver& driver = database->pool.driver();
  std::optional<sql::Schema> schema =
      rows::Call{*database, options}.run([&](sql::Session& session) {
        return driver.describe(
            [&](std::string_view sql, sql::Values values) { return session.read(sql, values); },
            parts);
      });
  if (!schema) {
    const sql::Dialect& dialect = driver.dialect();
    throw ConfigError{fmt::format(
        "{}: there is no table {} that this user can see; check its name and case, or make it: {}",
        database->display, core::quote(name),
        printable(fmt::format(
            "CREATE TABLE {} ({} BIGINT PRIMARY KEY, {} BIGINT NOT NULL DEFAULT 0)",
            dialect.quote(parts), dialect.quote(options.key.empty() ? "id" : options.key.front()),
            dialect.quote(options.version))))};
  }
  return std::make_shared<TableState>(database, name, *std::move(schema), options);
}

TableState::TableState(std::shared_ptr<DatabaseState> database, std::string_view name,
                       sql::Schema schema, const TableOptions& options)
    : database_{std::move(database)},
      dialect_{database_->pool.driver().dialect()},
      name_{name},
      schema_{std::move(schema)},
      quoted_name_{dialect_.quote(schema_.name)} {
  std::vector<std::string> names;
  for (const sql::Column& each : schema_.columns) {
    names.push_back(each.name);
    append(column_list_, ", ", dialect_.quote(each.name));
  }
  names_ = std::make_shared<Columns>(std::move(names));
  choose_key(options.key);
  names_->version = version_ = counter_column(options.version, "version");
  if (!options.fence.empty()) fence_ = counter_column(options.fence, "fence");
  if (fence_ && column(*fence_).max < std::numeric_limits<std::int64_t>::max()) {
    fail(fmt::format("the fence column {} is too small; make it BIGINT",
                     core::quote(options.fence)));
  }

  plain_ = schema_.effects == Effects::none ||
           (schema_.effects == Effects::hidden && options.no_triggers);
  merges_ = plain_ && !column(version_).constrained;

  for (const std::size_t at : key_) append(where_key_, " AND ", quoted_column(at) + " = ?");
  // A fenced read stamps the fence and leaves the version, so a write must check both.
  where_unchanged_ = fmt::format(" WHERE {} AND {} = ?", where_key_, quoted_column(version_));
  if (fence_) where_unchanged_ += fmt::format(" AND COALESCE({}, 0) = ?", quoted_column(*fence_));
  const auto select_with = [&](std::string_view suffix) {
    return fmt::format("SELECT {} FROM {} WHERE {}{}", column_list_, quoted_name_, where_key_,
                       suffix);
  };
  selects_ = {select_with(""), select_with(dialect_.lock), select_with(dialect_.lock_at_once)};
}

void TableState::choose_key(const std::vector<std::string>& wanted) {
  const auto primary = std::ranges::find_if(schema_.unique_keys, &sql::Schema::UniqueKey::primary);
  const auto index_sql = [&](const std::string& first, const std::string& list) {
    // SQLite takes no schema here.
    return printable(fmt::format(
        "CREATE UNIQUE INDEX {} ON {} ({})",
        dialect_.quote(schema_.name.table + '_' + first + "_key"),
        dialect_.lock.empty() ? dialect_.quote(schema_.name.table) : quoted_name_, list));
  };
  if (wanted.empty() && primary == schema_.unique_keys.end()) {
    fail("it has no primary key; name unique columns in .key, after such as: " +
         index_sql(column(0).name, quoted_column(0)));
  }
  std::string list;
  for (const std::string& name : wanted.empty() ? primary->columns : wanted) {
    const std::optional<std::size_t> at = names_->find(name);
    if (!at) fail(fmt::format("it has no key column {}; check the name", core::quote(name)));
    key_.push_back(*at);
    append(list, ", ", quoted_column(*at));
  }
  const auto in_key = [&](const std::string& name) {
    return std::ranges::find(key_, names_->find(name)) != key_.end();
  };
  if (std::ranges::none_of(schema_.unique_keys, [&](const sql::Schema::UniqueKey& unique) {
        return std::ranges::all_of(unique.columns, in_key);
      })) {
    fail("its key is not unique, so it could match several rows; mend it with: " +
         index_sql(column(key_.front()).name, list));
  }
}

std::size_t TableState::counter_column(const std::string& wanted, std::string_view role) const {
  const std::optional<std::size_t> at = names_->find(wanted);
  if (!at) {
    fail(fmt::format("it has no {} column {}; name another, or add it with: {}", role,
                     core::quote(wanted),
                     printable(fmt::format("ALTER TABLE {} ADD COLUMN {} BIGINT NOT NULL DEFAULT 0",
                                           quoted_name_, dialect_.quote(wanted)))));
  }
  const bool taken = std::ranges::find(key_, *at) != key_.end() || names_->version == at;
  if (column(*at).type != sql::Column::Type::integer || taken) {
    fail(fmt::format("the {} column {} must be an integer column with no other job, such as BIGINT",
                     role, core::quote(wanted)));
  }
  return *at;
}

void TableState::fail(std::string_view problem) const {
  throw ConfigError{fmt::format("table {}: {}", core::quote(name_), problem)};
}

std::string TableState::quoted_column(std::size_t at) const {
  return dialect_.quote(column(at).name);
}

bool TableState::reserved(std::size_t at) const {
  return at == version_ || at == fence_ || std::ranges::find(key_, at) != key_.end();
}

bool TableState::keeps(const Row& before, const Row& after) const {
  return plain_ && all_changes(before, after, [this](std::size_t at, const Value& value) {
           return column(at).keeps(value);
         });
}

bool TableState::merges(const Row& before, const Row& after) const {
  return merges_ && all_changes(before, after, [this](std::size_t at, const Value& value) {
           return merges(at) && column(at).keeps(value);
         });
}

std::optional<Row> TableState::select(sql::Session& session, sql::Values key, Lock lock) const {
  for (std::size_t i = 0; i < key.size(); ++i) {
    // PostgreSQL would call a number beyond the column's range an error.
    const sql::Column& part = column(key_[i]);
    const auto* number = std::get_if<std::int64_t>(&key[i].data());
    if (number != nullptr && (*number < part.min || *number > part.max)) return std::nullopt;
  }
  sql::Result result = session.read(selects_[static_cast<std::size_t>(lock)], key);
  if (result.rows.empty()) return std::nullopt;
  // An index with another collation, or a child table, can hide this from the check at opening.
  if (result.rows.size() > 1) fail("its key matches several rows; make it unique");
  return RowAccess::make(names_, std::move(result.rows.front()));
}

void TableState::store(sql::Session& session, sql::Values key, const Row& before, Row& after,
                       bool locked) const {
  std::string assignments;
  std::vector<Value> values;
  values.reserve(key.size() + 4);
  for (std::size_t at = 0; at < after.values().size(); ++at) {
    if (after.values()[at] == before.values()[at]) continue;
    append(assignments, ", ", quoted_column(at) + " = ?");
    values.push_back(after.values()[at]);
  }
  if (values.empty()) return;
  values.insert(values.end(), key.begin(), key.end());
  values.push_back(before.values()[version_]);
  if (fence_) values.emplace_back(sql::number_of(before.values()[*fence_]));

  // Where the database may round a value or run a trigger, only it knows the new row.
  const bool known = keeps(before, after);
  const bool returned = !known && plain_ && dialect_.returning;
  if (!known && !returned) session.begin();
  std::string update = "UPDATE " + quoted_name_ + " SET " + assignments + where_unchanged_;
  if (returned) update += " RETURNING " + column_list_;
  sql::Result result = session.write(update, values);

  if (result.written == 0 && locked) {
    throw DatabaseError{
        fmt::format("table {}: the UPDATE of a locked row changed nothing; look for "
                    "a trigger or a policy that skips it",
                    core::quote(name_)),
        "02000"};
  }
  if (result.written == 0) {
    throw sql::Failure{sql::Failure::Kind::conflict, "another writer changed the row first"};
  }
  if (returned) {
    after = RowAccess::make(names_, std::move(result.rows.at(0)));
  } else if (!known) {
    if (std::optional<Row> stored = select(session, key, Lock::none)) after = *std::move(stored);
  }
}

}  // namespace holdfast::detail
