/*
 * parameters.c - lets bound text and NULL stand where a literal could, without writing a value into the SQL.
 *
 * The server infers their types, as it does a literal's. But a literal becomes text where nothing suggests a
 * type, and has its own type in each place, while a parameter must have one type that the server can infer.
 *
 *   - `$1 IS NULL` needs no type, so a constant that is as null as the value takes the parameter's place.
 *   - A parameter that is only passed to functions which take any type is sent as text.
 *   - If the server finds that the uses of a parameter disagree, the statement is *split* from then on: each
 *     use gets a parameter of its own. That is not the default, since one use may rely on another's type.
 */
#include "drivers/postgresql/parameters.h"

#include "xa/base/words.h"

#include <stdlib.h>
#include <string.h>

enum use { USE_TYPED, USE_ANY_TYPE, USE_NULL_TEST };

struct cursor {
    struct words rest;
    struct words previous; /* From the last token that was not blank. */
    uint64_t any_type; /* A bit for each open bracket, the innermost lowest: its function takes any type. */
};

/* Only built-in functions can take "any". */
static bool takes_any_type(struct words name)
{
    return words_first_among(name, WORDS("CONCAT", "CONCAT_WS", "COUNT", "FORMAT", "JSON_BUILD_ARRAY",
                                         "JSON_BUILD_OBJECT", "JSON_OBJECT_AGG", "JSONB_BUILD_ARRAY",
                                         "JSONB_BUILD_OBJECT", "JSONB_OBJECT_AGG", "NUM_NONNULLS",
                                         "NUM_NULLS", "PG_COLUMN_SIZE")) != NULL;
}

static enum use use_between(struct words before, struct words after, bool takes_any)
{
    words_skip_blanks(&after);
    bool starts_argument = *before.at == '(' || *before.at == ',';
    if (takes_any && starts_argument && (*after.at == ',' || *after.at == ')'))
        return USE_ANY_TYPE;
    if (!words_take(&after, "IS"))
        return USE_TYPED;
    (void)words_take(&after, "NOT");
    bool is_whole_operand =
        starts_argument || words_first_among(before, WORDS("AND", "ELSE", "HAVING", "NOT", "ON", "OR",
                                                           "SELECT", "THEN", "WHEN", "WHERE")) != NULL;
    return is_whole_operand && words_take(&after, "NULL") ? USE_NULL_TEST : USE_TYPED;
}

/* Step past the next placeholder, which is then `previous`. Returns its number, or 0 at the end. */
static size_t next_placeholder(struct cursor *cursor, enum use *use)
{
    while (cursor->rest.at < cursor->rest.end) {
        struct words token = cursor->rest;
        struct words before = cursor->previous;
        (void)words_skip_token(&cursor->rest);
        if (words_at_blank(token))
            continue;
        cursor->previous = token;
        if (*token.at == '(' || *token.at == '[')
            cursor->any_type = cursor->any_type << 1 | (*token.at == '(' && takes_any_type(before));
        if (*token.at == ')' || *token.at == ']')
            cursor->any_type >>= 1;
        if (*token.at != '$' || token.at[1] < '1' || token.at[1] > '9')
            continue;
        cursor->rest.at += strspn(cursor->rest.at, "0123456789");
        *use = use_between(before, cursor->rest, (cursor->any_type & 1) != 0);
        return strtoul(token.at + 1, NULL, 10);
    }
    return 0;
}

static bool is_untyped(const struct rm_statement *statement, size_t index)
{
    const struct rm_value *values = statement->values.items;
    return index < statement->values.count &&
           (values[index].type == RM_TEXT || values[index].type == RM_NULL);
}

/* Returns what to write for this use: the number of a parameter, or 0 for a constant. */
static size_t assign(struct pg_binding *binding, size_t number, enum use use, bool splits)
{
    struct pg_parameter *parameter = (struct pg_parameter *)binding->parameters.items + number - 1;
    if (use == USE_NULL_TEST) {
        parameter->is_text |= !parameter->is_used;
        return 0;
    }
    binding->has_repeats |= parameter->is_used;
    if (parameter->is_used && splits) {
        struct pg_parameter another = {parameter->value, .is_text = use == USE_ANY_TYPE};
        binding->sql.failed |= !array_append(&binding->parameters, &another, sizeof another);
        return binding->parameters.count;
    }
    parameter->is_text = use == USE_ANY_TYPE && (parameter->is_text || !parameter->is_used);
    parameter->is_used = true;
    return number;
}

bool postgresql_bind(struct pg_binding *binding, const struct rm_statement *statement, bool splits)
{
    const struct rm_value *values = statement->values.items;
    bool has_untyped = false;
    buffer_clear(&binding->sql);
    binding->parameters.count = 0;
    binding->has_repeats = false;
    for (size_t i = 0; i < statement->values.count; i++) {
        if (!array_append(&binding->parameters, &(struct pg_parameter){.value = &values[i]},
                          sizeof(struct pg_parameter)))
            return false;
        has_untyped |= is_untyped(statement, i);
    }
    /* Where a string with \' ends depends on standard_conforming_strings, so such SQL is left as it is. */
    bool may_change = has_untyped && strstr(statement->sql, "\\'") == NULL;
    const char *copied = statement->sql;
    struct cursor cursor = {.rest = words_of(copied, &postgresql_lexical)};
    cursor.previous = cursor.rest;
    enum use use = USE_TYPED;
    for (size_t number; may_change && (number = next_placeholder(&cursor, &use)) != 0;) {
        size_t assigned = is_untyped(statement, number - 1) ? assign(binding, number, use, splits) : number;
        if (assigned == number)
            continue;
        buffer_add(&binding->sql, copied, (size_t)(cursor.previous.at - copied));
        copied = cursor.rest.at;
        if (assigned == 0)
            buffer_add_text(&binding->sql, values[number - 1].type == RM_NULL ? "NULL" : "true");
        else
            buffer_printf(&binding->sql, "$%zu", assigned);
    }
    buffer_add_text(&binding->sql, copied);
    return !binding->sql.failed;
}

void postgresql_release_binding(struct pg_binding *binding)
{
    buffer_release(&binding->sql);
    array_release(&binding->parameters);
}

static uint64_t *find_split(struct cache *cache, const struct rm_statement *statement)
{
    for (size_t i = 0; i < LESSER(cache->split_count, CACHE_SIZE); i++) {
        if (cache->splits[i] == statement->sql_hash)
            return &cache->splits[i];
    }
    return NULL;
}

bool postgresql_is_split(struct sql_conn *conn, const struct rm_statement *statement)
{
    return find_split(&conn->cache, statement) != NULL;
}

bool postgresql_try_splitting(struct sql_conn *conn, const struct rm_statement *statement)
{
    if (!sql_state_is_in(conn->pipeline.reply.sqlstate, WORDS("42804", "42883", "42P08", "42P18")))
        return false;
    uint64_t *known = find_split(&conn->cache, statement);
    if (known != NULL) { /* It did not help. */
        *known = 0;
        return false;
    }
    struct pg_binding binding = {0};
    bool may_help = postgresql_bind(&binding, statement, false) && binding.has_repeats;
    postgresql_release_binding(&binding);
    if (may_help)
        conn->cache.splits[conn->cache.split_count++ % CACHE_SIZE] = statement->sql_hash;
    return may_help;
}
