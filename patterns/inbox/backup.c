/*
 * backup.c - copies the inboxes' queues to a file, and back.
 *
 * The file is MAGIC and then records. A record is kind(1), size(4), a hash of its payload(8), and the
 * payload:
 *
 *   'Q'  queue NUL dead-letters NUL   The records up to the next 'Q' are this inbox's
 *   'M'  a letter, as in letter.h     It was in the queue
 *   'D'  the same                     It was in the dead-letter queue
 *   'E'  nothing                      The file is complete
 *
 * Invariant: no queue is emptied until the whole file has been checked, and every queue is seen to be unused.
 */
#include "patterns/amqp/browser.h"
#include "patterns/amqp/dead_letters.h"
#include "patterns/amqp/topology.h"
#include "patterns/inbox/queues.h"
#include "patterns/schema.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <errno.h>
#include <stdio.h>
#include <xxhash.h>

#define MAGIC "troth-queues 1\n"

enum record_kind { RECORD_QUEUE = 'Q', RECORD_MESSAGE = 'M', RECORD_DEAD_LETTER = 'D', RECORD_END = 'E' };
enum { SIZE_AT = 1, HASH_AT = 5, HEAD_SIZE = 13, LARGEST_RECORD = 1 << 30 };

struct backup {
    FILE *file;
    struct broker broker;
    size_t count; /* Of messages. */
};

static void write_record(FILE *file, enum record_kind kind, const char *payload, size_t size)
{
    char head[HEAD_SIZE] = {(char)kind};
    number_store(head + SIZE_AT, size, 4);
    number_store(head + HASH_AT, XXH3_64bits_withSeed(payload, size, kind), 8);
    (void)fwrite(head, 1, sizeof head, file);
    (void)fwrite(payload, 1, size, file);
}

static troth_result save_messages(struct backup *backup, const struct inbox_queue *queue,
                                  enum record_kind kind, troth_error *err)
{
    ON_LEAVING(browser_close) struct browser browser = {0};
    troth_result result = kind == RECORD_MESSAGE
                              ? browser_open(&browser, backup->broker, queue->name, queue->dead_letters, err)
                              : browser_open(&browser, backup->broker, queue->dead_letters, "", err);
    if (result == TROTH_OK && kind == RECORD_MESSAGE)
        result = browser_sort(&browser, err);
    while (result == TROTH_OK && browser_has_next(&browser) &&
           (result = browser_next(&browser, err)) == TROTH_OK) {
        write_record(backup->file, kind, browser.letter->packed.data, browser.letter->packed.size);
        backup->count++;
    }
    return result != TROTH_OK ? result : browser_check_complete(&browser, err);
}

static troth_result save_inbox(struct backup *backup, const struct inbox_queue *queue, troth_error *err)
{
    char names[sizeof *queue];
    int length = snprintf(names, sizeof names, "%s%c%s", queue->name, '\0', queue->dead_letters);
    write_record(backup->file, RECORD_QUEUE, names, (size_t)length + 1);
    troth_result result = save_messages(backup, queue, RECORD_MESSAGE, err);
    return result != TROTH_OK ? result : save_messages(backup, queue, RECORD_DEAD_LETTER, err);
}

static troth_result save_resource(struct backup *backup, troth_session *session, const char *resource,
                                  troth_error *err)
{
    ON_LEAVING(db_close) struct db db = {0};
    struct inbox_queue queue = {0};
    troth_result result = schema_open(&db, session, resource, &inbox_schema, err);
    while (result == TROTH_OK && (result = queues_next(&db, NULL, &queue, err)) == TROTH_OK &&
           queue.name[0] != '\0')
        result = save_inbox(backup, &queue, err);
    return result;
}

troth_result troth_inbox_save(troth_session *session, FILE *file, size_t *count, troth_error *err)
{
    HOLD_CANCELLATION;
    if (session == NULL || file == NULL)
        return error_set(err, TROTH_EUSAGE, "saving the queues needs a session and a file");
    const troth_config *config = troth_tm_config(troth_session_tm(session));
    struct backup backup = {file, configured_broker(config), 0};
    troth_result result = TROTH_OK;
    const char *resource;
    (void)fputs(MAGIC, file);
    for (size_t i = 0; result == TROTH_OK && (resource = troth_config_resource(config, i)) != NULL; i++) {
        if (troth_config_has_patterns(config, resource))
            result = save_resource(&backup, session, resource, err);
    }
    if (count != NULL)
        *count = backup.count;
    if (result != TROTH_OK)
        return result;
    write_record(file, RECORD_END, "", 0);
    if (fflush(file) != 0 || ferror(file))
        return error_set(err, TROTH_ESYSTEM, "cannot write the file of queues: %s", strerror(errno));
    return TROTH_OK;
}

/* A record that was read. `queue` is that of the last 'Q'. */
struct record {
    enum record_kind kind;
    struct inbox_queue queue;
    struct letter letter;
};

static void record_release(struct record *record)
{
    letter_release(&record->letter);
}

static bool unpack_record(struct record *record)
{
    struct reader in = {.at = record->letter.packed.data, .left = record->letter.packed.size};
    if (record->kind == RECORD_MESSAGE || record->kind == RECORD_DEAD_LETTER)
        return record->queue.name[0] != '\0' && letter_unpack(&record->letter);
    if (record->kind != RECORD_QUEUE)
        return record->kind == RECORD_END;
    (void)snprintf(record->queue.name, sizeof record->queue.name, "%s", or_empty(content_take_text(&in)));
    (void)snprintf(record->queue.dead_letters, sizeof record->queue.dead_letters, "%s",
                   or_empty(content_take_text(&in)));
    return !in.failed;
}

static bool read_record(FILE *file, struct record *record)
{
    char head[HEAD_SIZE];
    letter_release(&record->letter);
    record->letter = (struct letter){0};
    if (fread(head, 1, sizeof head, file) != sizeof head)
        return false;
    record->kind = (enum record_kind)head[0];
    size_t size = number_load(head + SIZE_AT, 4);
    char *payload = size > LARGEST_RECORD ? NULL : buffer_extend(&record->letter.packed, size);
    return payload != NULL && fread(payload, 1, size, file) == size &&
           XXH3_64bits_withSeed(payload, size, record->kind) == number_load(head + HASH_AT, 8) &&
           unpack_record(record);
}

struct restore {
    struct backup backup;
    struct link link;
    struct destination *publisher;
};

static void restore_release(struct restore *restore)
{
    link_release(&restore->link);
    if (restore->publisher != NULL)
        restore->publisher->destroy(restore->publisher);
}

typedef troth_result record_fn(struct restore *restore, struct record *record, troth_error *err);

static troth_result each_record(struct restore *restore, record_fn *visit, troth_error *err)
{
    ON_LEAVING(record_release) struct record record = {0};
    FILE *file = restore->backup.file;
    char magic[sizeof MAGIC] = "";
    if (fseek(file, 0, SEEK_SET) != 0 || fgets(magic, sizeof magic, file) == NULL ||
        strcmp(magic, MAGIC) != 0)
        return error_set(err, TROTH_EUSAGE,
                         "the file is not from `troth inbox save`, is from a newer release, or is a pipe");
    troth_result result = TROTH_OK;
    while (result == TROTH_OK && record.kind != RECORD_END) {
        if (!read_record(file, &record))
            return error_set(err, TROTH_EUSAGE,
                             "the file of queues is damaged or cut short; use another copy");
        result = visit(restore, &record, err);
    }
    return result;
}

static troth_result check_unused(struct restore *restore, struct record *record, troth_error *err)
{
    struct queue_depth depth;
    if (record->kind != RECORD_QUEUE)
        return TROTH_OK;
    troth_result result = queue_reserve(&restore->link, record->queue.name, &depth, err);
    return result != TROTH_OK ? result
                              : queue_reserve(&restore->link, record->queue.dead_letters, &depth, err);
}

static bool purge(struct link *link, const char *queue)
{
    if (!link_open(link))
        return false;
    amqp_queue_purge(link->conn, LINK_CHANNEL, bytes_of(queue));
    return link_check_call(link);
}

/* Declare them first, in case the broker is a new one. */
static troth_result empty_queues(struct restore *restore, const struct inbox_queue *queue, troth_error *err)
{
    struct link *link = &restore->link;
    troth_result result =
        topology_declare(restore->backup.broker, queue->name, queue->dead_letters, NULL, 0, err);
    if (result != TROTH_OK)
        return result;
    link_drop(link); /* It may have missed its heartbeats while the last queue was filled. */
    link_begin(link, os_now_ms() + BROKER_TIMEOUT_MS);
    bool ok = purge(link, queue->name) && purge(link, queue->dead_letters);
    link_end(link);
    return ok ? TROTH_OK : error_from_fault(err, TROTH_ERESOURCE, NULL, &link->fault);
}

static troth_result put_back(struct restore *restore, struct record *record, troth_error *err)
{
    struct origin origin;
    troth_result result = TROTH_OK;
    if (record->kind == RECORD_QUEUE || record->kind == RECORD_END)
        return record->kind == RECORD_END ? TROTH_OK : empty_queues(restore, &record->queue, err);
    if (record->kind == RECORD_DEAD_LETTER)
        result = dead_letter_restore(&record->letter, &origin, err);
    const char *queue = record->kind == RECORD_MESSAGE ? record->queue.name : record->queue.dead_letters;
    if (result == TROTH_OK)
        result = send_back(restore->publisher, &record->letter, queue, err);
    restore->backup.count += result == TROTH_OK;
    return result;
}

troth_result troth_inbox_restore(const troth_config *config, FILE *file, size_t *count, troth_error *err)
{
    HOLD_CANCELLATION;
    if (config == NULL || file == NULL)
        return error_set(err, TROTH_EUSAGE, "restoring the queues needs a configuration and a file");
    ON_LEAVING(restore_release) struct restore restore = {.backup = {file, configured_broker(config), 0}};
    troth_result result = link_init(&restore.link, restore.backup.broker, err);
    if (result == TROTH_OK)
        result = amqp_destination_create(restore.backup.broker, &restore.publisher, err);
    if (result == TROTH_OK)
        result = each_record(&restore, check_unused, err);
    if (result == TROTH_OK)
        result = each_record(&restore, put_back, err);
    if (count != NULL)
        *count = restore.backup.count;
    return result;
}
