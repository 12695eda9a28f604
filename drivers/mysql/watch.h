/*
 * watch.h - what the application's statements have done to its branch.
 *
 * These servers undo only a statement that fails, and would commit the rest. So the first failure is kept
 * until the application rolls back to a savepoint from before it, or says that it has handled it.
 */
#ifndef TROTH_DRIVERS_MYSQL_WATCH_H
#define TROTH_DRIVERS_MYSQL_WATCH_H

#include "drivers/mysql/client.h"
#include "drivers/pipeline.h"

/* What the last command does if it succeeds. */
enum effect { EFFECT_NONE, EFFECT_SAVEPOINT, EFFECT_ROLLBACK_TO };

/* A prepared statement that has an effect. It may have been freed, so its address is only compared. */
struct prepared_effect {
    const MYSQL_STMT *statement;
    enum effect effect;
    uint64_t name;
};

struct watch {
    bool is_troth;           /* The command or reply under way is Troth's own. */
    bool saw_reply;          /* Since the login. */
    struct reply failure;    /* REPLY_OK while there is none. */
    struct array savepoints; /* Of uint64_t: the names of those set while nothing had failed. */
    bool ran_after_failure;  /* A statement was sent that could have set a savepoint. */
    bool failure_is_past;    /* Another command has begun, so any error from now on is a new one. */
    bool failed_again;
    const MYSQL_STMT *unsent; /* The statement that failed for lack of parameters. It is only compared. */
    enum effect effect;
    uint64_t effect_name;
    struct array prepared_effects; /* Of struct prepared_effect. */
    bool prepared_a_hider; /* Some prepared statement could hide an error, as mysql_may_hide_errors says. */
};

struct my_conn;

/* Put the hooks in, and say whether they see an error that takes one round trip to provoke. */
bool watch_attach(struct my_conn *conn);
void watch_start_branch(struct watch *watch);
/* Why the branch must not commit, or NULL. */
const struct reply *watch_failure(struct my_conn *conn);
bool watch_clear_failure(MYSQL *handle); /* See troth_mysql_error_handled(). */
/*
 * Call it before a reconnect. Closing the handle would part its statements from it, and they would then fail
 * where no hook sees them.
 */
void watch_keep_statements(struct my_conn *conn);
void watch_release(struct watch *watch);

/* For the hooks. They ignore a handle that has none. `statement` may be NULL. */
void watch_command(MYSQL *handle, enum enum_server_command kind, const char *text, size_t size,
                   MYSQL_STMT *statement);
void watch_reply(MYSQL *handle);                         /* A statement's reply was read, or failed to be. */
void watch_error(MYSQL *handle);                         /* The library may have met an error. */
void watch_unsent(MYSQL *handle, MYSQL_STMT *statement); /* It may have refused to send the statement. */
/* For the hooks of the handle that holds those statements. False if the command counts as done. */
bool watch_refuse_stale(MYSQL *holder, enum enum_server_command kind);

#endif
