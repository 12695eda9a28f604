#include "patterns/database.h"

#include "tm/base/error.h"

#include <string.h>

enum { OWN_TIMEOUT_MS = 10000 };

const struct dialect *db_dialect(const troth_config *config, const char *resource)
{
    troth_dialect id;
    return troth_config_dialect(config, resource, &id, NULL) == TROTH_OK ? dialect_of(id) : NULL;
}

troth_result db_check_resource(const troth_config *config, const char *resource, troth_error *err)
{
    troth_dialect id;
    troth_result result = troth_config_dialect(config, resource, &id, err);
    if (result != TROTH_OK)
        return result;
    if (dialect_of(id) == NULL)
        return error_set(
            err, TROTH_ECONFIG,
            "resource \"%s\" cannot hold the patterns' tables; choose one with a postgresql:// or "
            "mysql:// url",
            resource);
    if (!troth_config_has_patterns(config, resource))
        return error_set(err, TROTH_ECONFIG, "add `patterns = true` to [resource %s], and run `troth init`",
                         resource);
    return TROTH_OK;
}

troth_result db_open(struct db *db, troth_session *session, const char *resource, troth_error *err)
{
    *db = (struct db){.session = session, .resource = resource};
    if (session == NULL)
        return error_set(err, TROTH_EUSAGE, "the session is NULL; check the result of troth_session_open()");
    const troth_config *config = troth_tm_config(troth_session_tm(session));
    db->dialect = db_dialect(config, resource);
    troth_result result = db_check_resource(config, resource, err);
    return result != TROTH_OK ? result : troth_batch_new(&db->batch, err);
}

static troth_result explain(struct db *db, troth_result result, troth_error *err)
{
    db->has_run = true;
    if (result == TROTH_OK)
        return result;
    const char *sqlstate = troth_batch_sqlstate(db->batch);
    if (strcmp(sqlstate, db->dialect->no_such_table) == 0)
        return error_set(err, result, "resource \"%s\" lacks the patterns' tables; run `troth init`",
                         db->resource);
    if (err != NULL && strcmp(sqlstate, db->dialect->no_privilege) == 0) {
        size_t used = strlen(err->message);
        line_format(
            err->message + used, sizeof err->message - used,
            "; have an administrator run what `troth init --sql` prints, and grant the rights that it lists");
    }
    return result;
}

troth_result db_run(struct db *db, troth_error *err)
{
    bool inside = troth_in_transaction(db->session);
    troth_result result = (inside ? troth_batch_run : troth_batch_autocommit)(db->session, db->batch, err);
    if (result != TROTH_OK && inside && strcmp(db->own_id, troth_id(db->session)) == 0)
        (void)troth_rollback(db->session, NULL);
    return explain(db, result, err);
}

troth_options db_own_options(int64_t timeout_ms)
{
    return (troth_options){.isolation = TROTH_READ_COMMITTED, .timeout_ms = timeout_ms};
}

troth_result db_commit_within(struct db *db, int64_t timeout_ms, troth_error *err)
{
    troth_options own = db_own_options(timeout_ms);
    const troth_options *options = troth_in_transaction(db->session) ? NULL : &own;
    return explain(db, troth_batch_commit(db->session, db->batch, options, err), err);
}

troth_result db_commit(struct db *db, troth_error *err)
{
    return db_commit_within(db, OWN_TIMEOUT_MS, err);
}

troth_result db_begin(struct db *db, troth_error *err)
{
    troth_options own = db_own_options(OWN_TIMEOUT_MS);
    troth_result result = troth_begin(db->session, &own, err);
    if (result == TROTH_OK)
        line_format(db->own_id, sizeof db->own_id, "%s", troth_id(db->session));
    return result;
}
