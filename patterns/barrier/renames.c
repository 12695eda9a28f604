/*
 * renames.c - a confirm or undo that has no row either overtook its action, or comes after a rename.
 *
 * Another service's row for the id is none of ours if the two services usually both have a row. Otherwise it
 * is ours if it names our application and a resource that the application no longer has. If it names another
 * application, either answer could be wrong, so the call fails for as long as that action stands.
 */
#include "patterns/barrier/renames.h"

#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <string.h>

enum { IDS_COMPARED = 20 };

enum relation { UNRELATED, LOST_RESOURCE, OTHER_APPLICATION };

static bool has_resource(const troth_config *config, const char *name, size_t size)
{
    const char *each;
    for (size_t i = 0; (each = troth_config_resource(config, i)) != NULL; i++) {
        if (strlen(each) == size && strncmp(each, name, size) == 0)
            return true;
    }
    return false;
}

/* A default name is APPLICATION/RESOURCE. A space and a handler may follow. */
static enum relation relation_of(const struct db *db, const char *ours, const char *other)
{
    size_t application = strcspn(other, "/ ");
    size_t name = strcspn(other, " ");
    if (other[application] != '/' || strcmp(other + name, ours + strcspn(ours, " ")) != 0)
        return UNRELATED;
    if (strncmp(ours, other, application + 1) != 0)
        return OTHER_APPLICATION;
    const troth_config *config = troth_tm_config(troth_session_tm(db->session));
    return has_resource(config, other + application + 1, name - application - 1) ? UNRELATED : LOST_RESOURCE;
}

/* A few shared ids prove nothing, because a call can be repeated across a rename. Nor do inherited rows. */
static troth_result ask_whether_partners(struct db *db, const struct barrier_row *row, const char *other,
                                         bool *are_partners, troth_error *err)
{
    db_add(db, 1,
           "SELECT count(*), count(ours.id) FROM (SELECT id FROM troth_barrier_calls"
           " WHERE caller = ? AND issued_s <= ? AND service = ? AND id <> ? ORDER BY issued_s DESC LIMIT ?)"
           " theirs LEFT JOIN troth_barrier_calls ours ON ours.id = theirs.id AND ours.service = ?"
           " AND ours.mark <> ? AND ours.calls > 0");
    db_text(db, row->parts.caller);
    db_int(db, row->parts.issued_s);
    db_text(db, other);
    db_text(db, row->id);
    db_int(db, IDS_COMPARED);
    db_text(db, row->service);
    db_int(db, STATE_BLOCKED);
    troth_result result = db_run(db, err);
    *are_partners = result == TROTH_OK && 2 * db_number(db, 0, 0, 1) > db_number(db, 0, 0, 0);
    return result;
}

troth_result barrier_find_former(struct db *db, const struct barrier_row *row, char former[SERVICE_SIZE],
                                 troth_error *err)
{
    ON_LEAVING(db_close) struct db others = {0};
    former[0] = '\0';
    troth_result result = db_open(&others, db->session, db->resource, err);
    if (result != TROTH_OK)
        return result;
    db_add(&others, TROTH_ANY_ROWS,
           "SELECT service, mark FROM troth_barrier_calls WHERE id = ? AND service <> ? ORDER BY mark");
    db_text(&others, row->id);
    db_text(&others, row->service);
    result = db_run(&others, err);
    for (size_t i = 0; result == TROTH_OK && former[0] == '\0' && i < (size_t)db_rows(&others, 0); i++) {
        const char *other = db_value(&others, 0, i, 0, NULL);
        enum relation relation = relation_of(db, row->service, other);
        bool stands = db_number(&others, 0, i, 1) <= STATE_CONFIRMED;
        bool are_partners;
        if (relation == UNRELATED || (relation == OTHER_APPLICATION && !stands) ||
            (result = ask_whether_partners(db, row, other, &are_partners, err)) != TROTH_OK || are_partners)
            continue;
        if (relation == OTHER_APPLICATION)
            return error_set(
                err, TROTH_EUSAGE,
                "id %s has an action of service \"%s\" and none of \"%s\"; if the application was "
                "renamed, set the call's `service` to the former name, and otherwise to its own",
                row->id, other, row->service);
        line_format(former, SERVICE_SIZE, "%s", other);
    }
    return result;
}
