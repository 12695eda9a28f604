#include "cli/exec/plan.h"

#include "cli/exec/split.h"

#include <assert.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

struct plan {
    struct call *call;
    troth_batch *batch;
    json_t *statements;
    struct array *advice;
    const char *resource; /* From the last --on. */
    troth_dialect dialect;
    bool awaits_sql;
    /* The last --sql or --file: */
    size_t statement_count;
    size_t parameter_count;
};

static bool is(const struct given *option, const char *name)
{
    return strcmp(option->name, name) == 0;
}

static bool starts_source(const struct given *option)
{
    return is(option, "on") || is(option, "sql") || is(option, "file");
}

static troth_result read_integer(struct call *call, const struct given *option, int64_t least,
                                 int64_t *number)
{
    char *end;
    errno = 0;
    *number = strtoll(option->value, &end, 10);
    if (errno == 0 && end != option->value && *end == '\0' && *number >= least)
        return TROTH_OK;
    return call_fail(call, TROTH_EUSAGE, "--%s takes a whole number%s", option->name,
                     least == 0 ? ", 0 or more" : " that fits 64 bits");
}

static troth_result check_has_sql(const struct plan *plan)
{
    return !plan->awaits_sql ? TROTH_OK
                             : call_fail(plan->call, TROTH_EUSAGE, "--on %s has no --sql or --file after it",
                                         plan->resource);
}

static troth_result choose_resource(struct plan *plan, const char *name)
{
    troth_result result = check_has_sql(plan);
    if (result == TROTH_OK)
        result = troth_config_dialect(plan->call->config, name, &plan->dialect, &plan->call->err);
    if (result != TROTH_OK)
        return result;
    if (dialect_of(plan->dialect) == NULL)
        return call_fail(plan->call, TROTH_EUSAGE,
                         "exec cannot run SQL on resource \"%s\"; it needs a postgresql:// or mysql:// url",
                         name);
    plan->resource = name;
    plan->awaits_sql = true;
    plan->statement_count = 0;
    return TROTH_OK;
}

static const char *explain_binary(const char *start)
{
    if (strncmp(start, "PGDMP", 5) == 0 || strcmp(start, "toc.dat") == 0)
        return "an archive for pg_restore; dump again with --format=plain --inserts";
    return "UTF-16, compressed or binary; give plain SQL in UTF-8, and have a dump's tool write the file "
           "itself, with --file or --result-file";
}

/* Reading stops at a NUL, which no script has and UTF-16 is full of. The caller frees `*text`. */
static troth_result read_file(struct call *call, const char *path, char **text)
{
    FILE *file = strcmp(path, "-") == 0 ? stdin : fopen(path, "re");
    size_t room = 0;
    ssize_t size = file == NULL ? -1 : getdelim(text, &room, '\0', file);
    bool is_empty = size < 0 && file != NULL && feof(file);
    int cause = size >= 0 && ferror(file) ? EIO : size < 0 ? errno : 0;
    if (file != NULL && file != stdin)
        fclose(file);
    if (is_empty)
        return call_fail(call, TROTH_EUSAGE, "%s is empty; give it a statement, or leave it out",
                         file == stdin ? "standard input" : path);
    if (size < 0 || cause != 0)
        return call_fail(call, TROTH_EUSAGE, "cannot read %s: %s", path, strerror(cause));
    if ((*text)[size - 1] == '\0')
        return call_fail(call, TROTH_EUSAGE, "%s is %s", path, explain_binary(*text));
    return TROTH_OK;
}

/* The server would refuse these inside an XA transaction too, but with an error that explains nothing. */
static const char *refusal_by_mysql(struct words statement)
{
    if (words_take(&statement, "DELIMITER"))
        return "this is a command of the mysql client, not SQL; end every statement with `;` instead";
    if (words_take(&statement, "SOURCE"))
        return "this is a command of the mysql client, not SQL; give that file with --file instead";
    if (words_first_among(statement, WORDS("LOCK", "UNLOCK")) != NULL)
        return "MySQL and MariaDB cannot lock tables in a transaction; lock rows with SELECT ... FOR UPDATE";
    const char *verb =
        words_first_among(statement, WORDS("ALTER", "CREATE", "DROP", "FLUSH", "GRANT", "OPTIMIZE", "RENAME",
                                           "REPAIR", "REVOKE", "TRUNCATE"));
    if (verb == NULL)
        return NULL;
    (void)(words_take(&statement, verb) && words_take(&statement, "OR") && words_take(&statement, "REPLACE"));
    if (words_take(&statement, "TEMPORARY"))
        return NULL;
    return "MySQL and MariaDB commit this kind of statement at once, so it cannot be atomic; run it by "
           "itself with the mysql client";
}

/* For a statement that a batch refuses. Just leaving it out would mostly change what the script does. */
static const char *alternative_to(struct words statement)
{
    if (words_first_among(statement, WORDS("ABORT", "ROLLBACK")) != NULL)
        return "to undo part of it, use SAVEPOINT and ROLLBACK TO SAVEPOINT";
    if (words_first_among(statement, WORDS("COPY", "LOAD")) != NULL)
        return "write rows with INSERT, and read them with SELECT";
    if (words_first_among(statement, WORDS("DEALLOCATE", "PREPARE")) != NULL)
        return "write out the statement to run, and give its values with --text or --int";
    if (words_take(&statement, "USE"))
        return "name the database in the resource's url, or with each table";
    return "give it only the statements inside one transaction that is meant to commit";
}

/* One --sql or --file on its way into the batch. */
struct source {
    struct plan *plan;
    const char *name;
    const struct script *script;
    int64_t rows;
    troth_result result;
};

/* The batch would say why only when run, and by a number that the script's author never saw. */
static troth_result explain_refusal(const struct source *source, struct words sql)
{
    struct call *call = source->plan->call;
    if (json_array_size(source->plan->statements) == TROTH_MAX_STATEMENTS)
        return call_fail(
            call, TROTH_EUSAGE,
            "%s:%zu: exec runs at most %d statements; put many rows in each, as pg_dump does with "
            "--rows-per-insert=1000 and mysqldump with --extended-insert",
            source->name, source->script->line, TROTH_MAX_STATEMENTS);
    return call_fail(call, TROTH_EUSAGE,
                     "%s:%zu: %.*s cannot be part of exec, which is itself one transaction; %s", source->name,
                     source->script->line, (int)strcspn(sql.at, " \t\r\n"), sql.at, alternative_to(sql));
}

static troth_result add_step(const struct source *source, struct step step)
{
    struct plan *plan = source->plan;
    const struct dialect *dialect = source->script->dialect;
    struct words sql = words_of(step.sql, dialect->lexical);
    const char *refusal = dialect->transactional_ddl ? NULL : refusal_by_mysql(sql);
    if (refusal != NULL)
        return call_fail(plan->call, TROTH_EUSAGE, "%s:%zu: %s", source->name, source->script->line, refusal);
    size_t number = troth_batch_add(plan->batch, plan->resource, step.sql, source->rows);
    if (number == SIZE_MAX)
        return explain_refusal(source, sql);
    if (step.parameter != NULL)
        troth_batch_text(plan->batch, number, 1, step.parameter);
    plan->statement_count++;
    json_t *statement =
        json_pack("{s:s, s:o, s:I, s:b}", "resource", plan->resource, "source", json_text(source->name),
                  "line", (json_int_t)source->script->line, "added", step.is_added);
    if (json_array_append_new(plan->statements, statement) != 0 ||
        !array_append(plan->advice, (const void *)&step.advice, sizeof(const struct advice *)))
        return call_fail(plan->call, TROTH_ESYSTEM, "out of memory");
    return TROTH_OK;
}

static void take_step(void *context, struct step step)
{
    struct source *source = context;
    if (source->result == TROTH_OK)
        source->result = add_step(source, step);
}

static bool holds_decisions(const struct plan *plan)
{
    static const char prefix[] = "resource:";
    const char *store = troth_config_store(plan->call->config);
    if (strncasecmp(store, prefix, strlen(prefix)) != 0)
        return false;
    const char *name = store + strlen(prefix);
    return strcmp(name + strspn(name, " \t"), plan->resource) == 0;
}

/* A dump of a whole database has its decision tables too, and would put an old store over the live one. */
static const char *check_spares_store(const struct plan *plan, const struct dump *dump)
{
    if (dump->table.size == 0 || strstr(dump->table.data, "troth_entries") == NULL || !holds_decisions(plan))
        return NULL;
    return "this dump has the decision tables, which are in use here; dump again without troth_entries and "
           "troth_leases, by pg_dump's --exclude-table or mysqldump's --ignore-table";
}

static troth_result add_script(struct plan *plan, const char *name, struct script *script, int64_t rows)
{
    struct source source = {plan, name, script, rows, TROTH_OK};
    struct dump dump = {.take = take_step, .context = &source};
    plan->awaits_sql = false;
    plan->statement_count = plan->parameter_count = 0;
    for (const char *sql; source.result == TROTH_OK && (sql = script_next(script)) != NULL;) {
        script->mistake = dump_adapt(&dump, words_of(sql, script->dialect->lexical), script->dump_line != 0);
        if (script->mistake == NULL)
            script->mistake = check_spares_store(plan, &dump);
    }
    dump_finish(&dump);
    if (dump.is_out_of_memory)
        return call_fail(plan->call, TROTH_ESYSTEM, "out of memory");
    if (source.result != TROTH_OK)
        return source.result;
    if (script->mistake != NULL)
        return call_fail(plan->call, TROTH_EUSAGE, "%s:%zu: %s", name, script->line, script->mistake);
    if (plan->statement_count == 0)
        return call_fail(plan->call, TROTH_EUSAGE,
                         "%s for \"%s\" has no statement; give it one, or leave it out", name,
                         plan->resource);
    return TROTH_OK;
}

/* A batch takes the count along with the statement, so the --rows that follows is looked for now. */
static troth_result find_expected_rows(struct call *call, const struct given *source, int64_t *rows)
{
    troth_result result = TROTH_OK;
    *rows = TROTH_ANY_ROWS;
    for (const struct given *option = source + 1;
         result == TROTH_OK && option < call->options + call->option_count && !starts_source(option);
         option++) {
        if (is(option, "rows"))
            result = read_integer(call, option, 0, rows);
    }
    return result;
}

static troth_result add_source(struct plan *plan, const struct given *option)
{
    char *text = NULL;
    int64_t rows;
    if (plan->resource == NULL)
        return call_fail(plan->call, TROTH_EUSAGE, "put --on RESOURCE before --%s", option->name);
    troth_result result = find_expected_rows(plan->call, option, &rows);
    if (result == TROTH_OK && is(option, "file"))
        result = read_file(plan->call, option->value, &text);
    else if (result == TROTH_OK && (text = strdup(option->value)) == NULL)
        result = call_fail(plan->call, TROTH_ESYSTEM, "out of memory");
    if (result == TROTH_OK) {
        assert(text != NULL);
        result = add_script(
            plan, is(option, "file") ? option->value : "--sql",
            &(struct script){.dialect = dialect_of(plan->dialect), .at = text, .end = text + strlen(text)},
            rows);
    }
    free(text);
    return result;
}

static troth_result qualify_statement(struct plan *plan, const struct given *option)
{
    if (plan->statement_count != 1)
        return call_fail(plan->call, TROTH_EUSAGE,
                         "--%s must follow a --sql or --file that holds exactly one statement", option->name);
    size_t statement = json_array_size(plan->statements) - 1;
    if (is(option, "text"))
        troth_batch_text(plan->batch, statement, ++plan->parameter_count, option->value);
    else if (is(option, "decimal"))
        troth_batch_decimal(plan->batch, statement, ++plan->parameter_count, option->value);
    else if (is(option, "null"))
        troth_batch_null(plan->batch, statement, ++plan->parameter_count);
    if (!is(option, "int"))
        return TROTH_OK;
    int64_t number;
    troth_result result = read_integer(plan->call, option, INT64_MIN, &number);
    troth_batch_int(plan->batch, statement, ++plan->parameter_count, number);
    return result;
}

static troth_result take_option(struct plan *plan, const struct given *option)
{
    if (is(option, "on"))
        return choose_resource(plan, option->value);
    if (starts_source(option))
        return add_source(plan, option);
    if (is(option, "text") || is(option, "int") || is(option, "decimal") || is(option, "null") ||
        is(option, "rows"))
        return qualify_statement(plan, option);
    if (is(option, "timeout"))
        return troth_config_set(plan->call->config, "troth", "timeout", option->value, &plan->call->err);
    return TROTH_OK;
}

troth_result exec_plan(struct call *call, troth_batch *batch, json_t *statements, struct array *advice)
{
    struct plan plan = {.call = call, .batch = batch, .statements = statements, .advice = advice};
    for (size_t i = 0; i < call->option_count; i++) {
        troth_result result = take_option(&plan, &call->options[i]);
        if (result != TROTH_OK)
            return result;
    }
    if (plan.resource == NULL)
        return call_fail(call, TROTH_EUSAGE, "there is nothing to run; give --on RESOURCE --sql STATEMENT");
    return check_has_sql(&plan);
}
