/*
 * embedded.c - sends a thread's embedded SQL to the connection that a switch has for it.
 *
 * Each thread has an ECPG connection, its *alias*, for each rmid. An alias has no session of its own: it
 * points at the switch's handle, or at a dead one.
 *
 * Invariant: a statement never reaches another thread's connection. ECPG's default connection belongs to a
 * thread but its names to the process, so an alias answers to its name only while no other has the same.
 */
#include "drivers/postgresql/connection.h"
#include "drivers/postgresql/ecpg.h"
#include "xa/base/os.h"
#include "xa/url.h"

#include <inttypes.h>
#include <libpq-events.h>
#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)
#include <troth/pq.h>
#pragma GCC visibility pop

struct alias {
    struct alias *next;     /* In the process. */
    struct alias *next_own; /* In the thread, in the order of opening. */
    int rmid;
    struct buffer url;
    struct buffer unique_name; /* The name for AT, a space, and a random number. */
    size_t name_length;
    bool is_open;
    bool is_hidden;             /* It must answer to its unique name for now. */
    struct ecpg_record *record; /* NULL until it is made, and after EXEC SQL DISCONNECT. */
    PGconn *dead_handle;
    struct buffer prepared; /* Room for a list of the record's statements. */
};

/* What is kept with each handle that an alias has pointed at. */
struct target {
    struct alias *alias;    /* The one that points at it now, or NULL. */
    struct buffer prepared; /* ECPG's statements in its session. */
    bool lacks_some;
};

static struct os_lock lock; /* For the list and the names. ECPG is never called under it. */
static struct alias *aliases;
static _Thread_local struct alias *own_aliases;
static pthread_key_t exit_key;
static bool is_linked;

static bool shares_name(const struct alias *alias)
{
    for (const struct alias *other = aliases; other != NULL; other = other->next) {
        if (other != alias && other->is_open && other->name_length == alias->name_length &&
            memcmp(other->unique_name.data, alias->unique_name.data, alias->name_length) == 0)
            return true;
    }
    return false;
}

/* Other threads may be reading a name, so it is changed by one byte. The caller holds the lock. */
static void update_names(void)
{
    for (struct alias *alias = aliases; alias != NULL; alias = alias->next) {
        bool answers = alias->is_open && !alias->is_hidden && !shares_name(alias);
        if (alias->record != NULL)
            alias->record->name[alias->name_length] = answers ? '\0' : ' ';
    }
}

static void set_flag(bool *flag, bool value)
{
    os_lock(&lock);
    *flag = value;
    update_names();
    os_unlock(&lock);
}

/* ECPG may or may not be about to free the record, so it is left harmless and forgotten. */
static void see_handle_closed(struct alias *alias, const PGconn *handle)
{
    os_lock(&lock);
    alias->record->name[alias->name_length] = ' ';
    alias->record->handle = NULL;
    alias->record = NULL;
    if (alias->dead_handle == handle)
        alias->dead_handle = NULL;
    os_unlock(&lock);
}

static int on_event(PGEventId id, void *event, void *unused)
{
    (void)unused;
    if (id != PGEVT_CONNRESET && id != PGEVT_CONNDESTROY)
        return 1;
    PGconn *handle =
        id == PGEVT_CONNRESET ? ((PGEventConnReset *)event)->conn : ((PGEventConnDestroy *)event)->conn;
    struct target *target = PQinstanceData(handle, on_event);
    if (target == NULL)
        return 1;
    target->lacks_some = true; /* Or none, since a joinable switch brings them along. */
    if (id == PGEVT_CONNDESTROY) {
        buffer_release(&target->prepared);
        if (target->alias != NULL)
            see_handle_closed(target->alias, handle);
        free(target);
    }
    return 1;
}

/* NULL if `handle` is, or memory ran out. */
static struct target *target_of(PGconn *handle)
{
    struct target *target = PQinstanceData(handle, on_event);
    if (target != NULL || handle == NULL)
        return target;
    (void)PQregisterEventProc(handle, on_event, "troth-ecpg", NULL);
    target = calloc(1, sizeof *target);
    if (target != NULL && PQsetInstanceData(handle, on_event, target))
        return target;
    free(target);
    return NULL;
}

static void point_at(struct alias *alias, PGconn *handle)
{
    struct target *old = PQinstanceData(alias->record->handle, on_event);
    if (old != NULL)
        old->alias = NULL;
    target_of(handle)->alias = alias;
    alias->record->handle = handle;
}

static struct alias *own_alias(int rmid)
{
    struct alias *alias = own_aliases;
    while (alias != NULL && alias->rmid != rmid)
        alias = alias->next_own;
    return alias;
}

static bool default_is_an_alias(void)
{
    const struct target *target = PQinstanceData(ecpg_default_handle(), on_event);
    return target != NULL && target->alias != NULL && target->alias->is_open &&
           own_alias(target->alias->rmid) == target->alias;
}

static void make_first_the_default(void)
{
    struct alias *first = own_aliases;
    while (first != NULL && !(first->is_open && first->record != NULL))
        first = first->next_own;
    if (first == NULL)
        return;
    set_flag(&first->is_hidden, true);
    ecpg_set_default(first->unique_name.data);
    set_flag(&first->is_hidden, false);
}

/* ECPG makes a record only by logging in. That session is closed at once. */
static bool make_record(struct alias *alias, struct fault *fault)
{
    if (alias->dead_handle == NULL)
        alias->dead_handle = PQconnectStart("not-connected=");
    if (target_of(alias->dead_handle) == NULL)
        return fault_no_memory(fault);
    ecpg_disconnect(alias->unique_name.data);
    struct ecpg_record *record = ecpg_connect(alias->url.data, alias->unique_name.data, fault);
    if (record == NULL)
        return false;
    PGconn *login = record->handle;
    os_lock(&lock);
    alias->record = record;
    point_at(alias, alias->dead_handle);
    update_names();
    os_unlock(&lock);
    PQfinish(login);
    make_first_the_default();
    return true;
}

static void detach(int rmid)
{
    struct alias *alias = own_alias(rmid);
    if (alias == NULL || alias->record == NULL || alias->record->handle == alias->dead_handle)
        return;
    ecpg_list_prepared(alias->record, &target_of(alias->record->handle)->prepared);
    point_at(alias, alias->dead_handle);
}

static void attach(int rmid, void *handle)
{
    struct alias *alias = own_alias(rmid);
    struct target *target = target_of(handle);
    if (alias->record == NULL || target == NULL)
        return;
    const struct buffer *has = &target->prepared;
    struct buffer *needs = &alias->prepared;
    ecpg_list_prepared(alias->record, needs);
    if (target->lacks_some || has->size != needs->size ||
        (needs->size > 0 && memcmp(has->data, needs->data, needs->size) != 0))
        target->lacks_some = !ecpg_prepare_again(handle, has, needs);
    point_at(alias, handle);
}

static bool is_used(int rmid)
{
    return own_alias(rmid) != NULL;
}

static bool enter(int rmid, struct fault *fault)
{
    struct alias *alias = own_alias(rmid);
    if (alias->record == NULL && !make_record(alias, fault))
        return false;
    if (!default_is_an_alias())
        make_first_the_default();
    return true;
}

static void remove_alias(struct alias *alias)
{
    detach(alias->rmid);
    set_flag(&alias->is_open, false);
    ecpg_disconnect(alias->unique_name.data);
    PQfinish(alias->dead_handle);

    os_lock(&lock);
    struct alias **link = &aliases;
    while (*link != alias)
        link = &(*link)->next;
    *link = alias->next;
    os_unlock(&lock);
    for (link = &own_aliases; *link != alias;)
        link = &(*link)->next_own;
    *link = alias->next_own;
    buffer_release(&alias->url);
    buffer_release(&alias->unique_name);
    buffer_release(&alias->prepared);
    free(alias);
}

static struct alias *add_alias(int rmid, const char *url, const char *name)
{
    struct alias *alias = calloc(1, sizeof *alias);
    if (alias == NULL)
        return NULL;
    *alias = (struct alias){.rmid = rmid, .name_length = strlen(name)};
    buffer_add_text(&alias->url, url);
    buffer_printf(&alias->unique_name, "%s %016" PRIx64, name, os_random());
    if (alias->url.failed || alias->unique_name.failed || pthread_setspecific(exit_key, alias) != 0) {
        buffer_release(&alias->url);
        buffer_release(&alias->unique_name);
        free(alias);
        return NULL;
    }
    struct alias **link = &own_aliases;
    while (*link != NULL)
        link = &(*link)->next_own;
    *link = alias;
    os_lock(&lock);
    alias->next = aliases;
    aliases = alias;
    os_unlock(&lock);
    return alias;
}

/* As ECPG names a connection that is made without AS. */
static void name_after_database(const char *url, struct buffer *name)
{
    const char *database = "DEFAULT";
    struct buffer for_libpq = {0};
    buffer_add_text(&for_libpq, url);
    name->failed |= for_libpq.failed;
    if (for_libpq.failed)
        return;
    url_remove_parameter(&for_libpq, PASSWORD_FILE_KEY, NULL);
    PQconninfoOption *options = PQconninfoParse(for_libpq.data, NULL);
    buffer_release(&for_libpq);
    for (const PQconninfoOption *option = options; option != NULL && option->keyword != NULL; option++) {
        if (strcmp(option->keyword, "dbname") == 0 && option->val != NULL)
            database = option->val;
    }
    buffer_add_text(name, database);
    PQconninfoFree(options);
}

/* Monitors close and reopen after a failure, and the statements that ECPG has prepared must outlast that. */
static bool open_alias(int rmid, const char *url, const char *name)
{
    struct alias *alias = own_alias(rmid);
    if (alias != NULL && (strcmp(alias->url.data, url) != 0 || alias->name_length != strlen(name) ||
                          memcmp(alias->unique_name.data, name, alias->name_length) != 0)) {
        remove_alias(alias);
        alias = NULL;
    }
    if (alias == NULL && (alias = add_alias(rmid, url, name)) == NULL)
        return false;
    set_flag(&alias->is_open, true);
    return true;
}

static bool open_rmid(int rmid, struct buffer *url, struct fault *fault)
{
    struct buffer given = *url;
    struct buffer name = {0};
    *url = (struct buffer){0};
    url_normalize(url, given.data);
    buffer_release(&given);
    if (url->failed)
        return fault_no_memory(fault);
    url_remove_parameter(url, "ecpg_name", &name);
    bool done = true;
    if (ecpg_is_loaded()) {
        if (name.size == 0)
            name_after_database(url->data, &name);
        done = !name.failed && open_alias(rmid, url->data, name.data);
    }
    buffer_release(&name);
    return done || fault_no_memory(fault);
}

/* The alias stays, since ECPG would replace a default that is disconnected with another thread's. */
static void close_rmid(int rmid)
{
    detach(rmid);
    if (is_used(rmid))
        set_flag(&own_alias(rmid)->is_open, false);
}

static void remove_own_aliases(void *unused)
{
    (void)unused;
    while (own_aliases != NULL)
        remove_alias(own_aliases);
}

/* A forked child must send nothing on the connections that it inherited. */
static void close_all(void)
{
    os_lock_init(&lock);
    for (struct alias *alias = aliases; alias != NULL; alias = alias->next) {
        alias->is_open = false;
        if (alias->record != NULL)
            point_at(alias, alias->dead_handle);
    }
    update_names();
}

/* An embedded statement fetches no handle, so nothing would call ax_reg for it. */
__attribute__((constructor)) static void set_up(void)
{
    os_lock_init(&lock);
    pthread_key_create(&exit_key, remove_own_aliases);
    pthread_atfork(NULL, NULL, close_all);
    is_linked = ecpg_is_loaded();
    if (is_linked)
        troth_pq_tms_dynamic_switch.flags &= ~TMREGISTER;
}

const struct rm_embedding pq_embedding = {
    .needs_xa_start = &is_linked,
    .open = open_rmid,
    .close = close_rmid,
    .is_used = is_used,
    .enter = enter,
    .attach = attach,
    .detach = detach,
};
