/*
 * by_hand.c - the contenders with no manager, no guards and no recovery:
 *
 *   local   a plain commit on each database in turn, which is not atomic
 *   serial  textbook two-phase commit, one statement at a time
 *   floor   each phase to all databases at once: the least that an interactive transaction can cost. With
 *           decisions in a table, it adds a row to PostgreSQL's own commit, and never removes it
 */
#include "tests/bench/load.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LOG_BYTES = 1 << 20, RECORD_BYTES = 64 };

static int log_fd;

void start_library(void)
{
    mysql_library_init(0, NULL, NULL);
}

static void open_log(void)
{
    static const char zeros[4096];
    start_library();
    log_fd = open(cell.directory, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    for (off_t at = 0; at < LOG_BYTES; at += (off_t)sizeof zeros) {
        if (pwrite(log_fd, zeros, sizeof zeros, at) != sizeof zeros)
            die("cannot write the log");
    }
    fsync(log_fd);
}

void close_nothing(void)
{
}

/* One sync serves every thread that wrote before it began. */
static void log_decision(const char name[RECORD_BYTES])
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static pthread_cond_t changed = PTHREAD_COND_INITIALIZER;
    static off_t written, durable;
    static bool syncing;
    pthread_mutex_lock(&lock);
    off_t ticket = ++written;
    if (pwrite(log_fd, name, RECORD_BYTES, ticket * RECORD_BYTES % LOG_BYTES) != RECORD_BYTES)
        die("cannot write the log");
    while (syncing && durable < ticket) /* NOLINT(bugprone-infinite-loop): other threads change them. */
        pthread_cond_wait(&changed, &lock);
    if (durable < ticket) {
        off_t covered = written;
        syncing = true;
        pthread_mutex_unlock(&lock);
        if (fdatasync(log_fd) != 0)
            die("cannot sync the log");
        pthread_mutex_lock(&lock);
        syncing = false;
        durable = covered;
        pthread_cond_broadcast(&changed);
    }
    pthread_mutex_unlock(&lock);
}

void connect_all(struct client *client)
{
    char url[256];
    for (int i = 0; i < cell.databases; i += 2) {
        snprintf(url, sizeof url, "postgresql://troth:%s@127.0.0.1:%d/%s?sslmode=disable", cell.password,
                 cell.ports[0], database_names[i]);
        if (PQstatus(client->pq[i] = PQconnectdb(url)) != CONNECTION_OK)
            die(PQerrorMessage(client->pq[i]));
    }
    for (int i = 1; i < cell.databases; i += 2) {
        client->my[i] = mysql_init(NULL);
        if (mysql_real_connect(client->my[i], "127.0.0.1", "troth", cell.password, database_names[i],
                               (unsigned)cell.ports[1], NULL, CLIENT_MULTI_STATEMENTS) == NULL)
            die(mysql_error(client->my[i]));
    }
}

void disconnect_all(struct client *client)
{
    for (int i = 0; i < cell.databases; i++) {
        PQfinish(client->pq[i]);
        mysql_close(client->my[i]);
    }
}

/* The two servers' words for one step, in which `#` stands for the branch's name. NULL skips that server. */
typedef const char *const step[2];

static void send_step(struct client *client, int database, const char *pattern, const char *name)
{
    char sql[256];
    size_t size = 0;
    for (const char *c = pattern; *c != '\0'; c++)
        size += (size_t)(*c == '#' ? sprintf(sql + size, "'%s-%d'", name, database) : (sql[size] = *c, 1));
    sql[size] = '\0';
    if (database % 2 == 0 ? !PQsendQuery(client->pq[database], sql)
                          : mysql_send_query(client->my[database], sql, size) != 0)
        die("cannot send");
}

static void await_step(struct client *client, int database)
{
    if (database % 2 == 1) {
        int status = mysql_read_query_result(client->my[database]) != 0;
        while (status == 0)
            status = mysql_next_result(client->my[database]);
        if (status > 0)
            die(mysql_error(client->my[database]));
        return;
    }
    for (PGresult *result; (result = PQgetResult(client->pq[database])) != NULL; PQclear(result)) {
        if (PQresultStatus(result) != PGRES_COMMAND_OK)
            die(PQresultErrorMessage(result));
    }
}

static void take_step(struct client *client, step words, const char *name, bool at_once)
{
    for (int i = cell.databases - 1; i >= 0; i--) {
        if (words[i % 2] != NULL)
            send_step(client, i, words[i % 2], name);
        if (words[i % 2] != NULL && !at_once)
            await_step(client, i);
    }
    for (int i = 0; at_once && i < cell.databases; i++)
        await_step(client, i);
}

static void transact_locally(struct client *client)
{
    take_step(client, (step){"BEGIN", "BEGIN"}, "", false);
    for (int i = 0; i < cell.databases; i++)
        run_statements(client, i);
    take_step(client, (step){"COMMIT", "COMMIT"}, "", false);
}

static void transact_in_two_phases(struct client *client, bool at_once)
{
    char name[RECORD_BYTES] = "";
    snprintf(name, sizeof name, "%d-%d-%llu", (int)getpid(), client->number,
             (unsigned long long)client->done);
    take_step(client, (step){"BEGIN", "XA START #"}, name, at_once);
    for (int i = 0; i < cell.databases; i++)
        run_statements(client, i);
    if (!at_once)
        take_step(client, (step){NULL, "XA END #"}, name, false);
    if (at_once && strncmp(cell.decisions, "resource:", 9) == 0) {
        take_step(client, (step){"INSERT INTO decisions VALUES (#)", "XA END #;XA PREPARE #"}, name, true);
        take_step(client, (step){"COMMIT", NULL}, name, false);
        take_step(client, (step){NULL, "XA COMMIT #"}, name, false);
        return;
    }
    take_step(client, (step){"PREPARE TRANSACTION #", at_once ? "XA END #;XA PREPARE #" : "XA PREPARE #"},
              name, at_once);
    log_decision(name);
    take_step(client, (step){"COMMIT PREPARED #", "XA COMMIT #"}, name, at_once);
}

static void transact_serially(struct client *client)
{
    transact_in_two_phases(client, false);
}

static void transact_at_the_floor(struct client *client)
{
    transact_in_two_phases(client, true);
}

const struct contender hand_written_contenders[] = {
    {"local", start_library, connect_all, transact_locally, disconnect_all, close_nothing, NULL},
    {"serial", open_log, connect_all, transact_serially, disconnect_all, close_nothing, NULL},
    {"floor", open_log, connect_all, transact_at_the_floor, disconnect_all, close_nothing, NULL},
};
