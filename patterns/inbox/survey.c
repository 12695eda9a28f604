#include "patterns/inbox/survey.h"

#include "patterns/amqp/browser.h"
#include "patterns/amqp/dead_letters.h"
#include "patterns/amqp/topology.h"
#include "patterns/inbox/queues.h"
#include "patterns/schema.h"
#include "tm/base/error.h"
#include "xa/base/unwind.h"

#include <stdio.h>
#include <stdlib.h>
#include <xxhash.h>

struct walk {
    struct survey *survey;
    struct db rows; /* Keeps a list of rows while `db` works on each. */
    struct db db;
    struct inbox_queue queue;
    struct buffer marks; /* A struct mark for each dead row of this queue. */
    troth_error unread;  /* Why a dead-letter queue was left out of a list. */
};

/* By which the broker's copy of a dead row is known. */
struct mark {
    XXH128_hash_t hash;
    bool was_visited;
};

static void walk_release(struct walk *walk)
{
    db_close(&walk->rows);
    db_close(&walk->db);
    buffer_release(&walk->marks);
}

static struct mark mark_of(const struct letter *letter, bool was_visited)
{
    struct digest digest = letter_digest(letter);
    uint64_t seed = XXH3_64bits(letter->id, strlen(letter->id));
    return (struct mark){XXH3_128bits_withSeed(digest.bytes, sizeof digest.bytes, seed), was_visited};
}

static const struct mark *search_marks(const struct walk *walk, const struct letter *letter)
{
    struct mark sought = mark_of(letter, false);
    size_t count = walk->marks.size / sizeof sought;
    return count == 0 ? NULL : bsearch(&sought, walk->marks.data, count, sizeof sought, XXH128_cmp);
}

/* A message that reused another's id has its row under a new one. */
static const struct mark *find_mark(const struct walk *walk, const struct letter *letter)
{
    const struct mark *mark = search_marks(walk, letter);
    if (mark != NULL || letter->key[0] == '\0')
        return mark;
    struct letter renamed = *letter;
    letter_rename(&renamed);
    return search_marks(walk, &renamed);
}

static bool has_room(const struct survey *survey)
{
    return survey->visited < survey->selection.limit;
}

static troth_result visit(struct walk *walk, struct finding *finding, troth_error *err)
{
    struct survey *survey = walk->survey;
    const troth_message *message = &finding->letter->message;
    finding->info.queue = walk->queue.name;
    finding->info.id = finding->letter->id;
    finding->info.exchange = message->exchange;
    finding->info.routing_key = message->routing_key;
    finding->info.size = message->size;
    troth_result result = survey->visit(survey->context, &walk->db, finding, err);
    survey->visited += result == TROTH_OK;
    return result;
}

enum { ID, ORDERING_KEY, ATTEMPTS, DUE_IN, REASON };

static void bind_selection(struct walk *walk)
{
    db_text(&walk->rows, walk->queue.name);
    if (walk->survey->selection.id != NULL)
        db_text_as_bytes(&walk->rows, walk->survey->selection.id);
}

/* The messages stay behind, since each may be large. The second statement counts the rows. */
static troth_result select_rows(struct walk *walk, const char *condition, size_t limit, troth_error *err)
{
    const char *of_id = walk->survey->selection.id != NULL ? " AND id = ?" : "";
    db_addf(
        &walk->rows, TROTH_ANY_ROWS,
        "SELECT id, ordering_key, attempts, CASE WHEN due_at IS NULL THEN -1 ELSE greatest(due_at - {now}, "
        "0) END,"
        " reason FROM troth_inbox {index troth_inbox_expiry} LEFT JOIN troth_inbox_order USING (queue, id)"
        " WHERE expires_at IS NULL AND %s AND queue = ?%s ORDER BY COALESCE(turn, 0), due_at, id LIMIT ?",
        condition, of_id);
    bind_selection(walk);
    db_int(&walk->rows, (int64_t)LESSER(limit, (size_t)INT32_MAX));
    db_addf(&walk->rows, 1,
            "SELECT count(*) FROM troth_inbox {index troth_inbox_expiry} WHERE expires_at IS NULL AND %s"
            " AND queue = ?%s",
            condition, of_id);
    bind_selection(walk);
    troth_result result = db_run(&walk->rows, err);
    if (result == TROTH_OK)
        walk->survey->total += (size_t)db_number(&walk->rows, 1, 0, 0);
    return result;
}

/* Leaves the letter empty if its message has finished meanwhile. */
static troth_result read_letter(struct walk *walk, struct letter *letter, troth_error *err)
{
    struct db *db = &walk->db;
    size_t size;
    db_add(db, TROTH_ANY_ROWS,
           "SELECT message FROM troth_inbox WHERE queue = ? AND id = ? AND expires_at IS NULL");
    db_text(db, walk->queue.name);
    db_text_as_bytes(db, letter->id);
    troth_result result = db_run(db, err);
    if (result != TROTH_OK || db_rows(db, 0) == 0)
        return result;
    const char *packed = db_value(db, 0, 0, 0, &size);
    return letter_load(letter, packed, size, err);
}

static troth_result visit_row(struct walk *walk, size_t row, bool is_dead, troth_error *err)
{
    ON_LEAVING(letter_release) struct letter letter = {0};
    const struct db *rows = &walk->rows;
    (void)snprintf(letter.id, sizeof letter.id, "%s", db_value(rows, 0, row, ID, NULL));
    troth_result result = read_letter(walk, &letter, err);
    if (result != TROTH_OK || letter.packed.size == 0)
        return result;
    struct finding finding = {.info = {.ordering_key = db_value(rows, 0, row, ORDERING_KEY, NULL),
                                       .due_in_ms = db_number(rows, 0, row, DUE_IN),
                                       .error = db_value(rows, 0, row, REASON, NULL)},
                              .letter = &letter,
                              .has_row = true};
    if (is_dead) {
        struct mark mark = mark_of(&letter, has_room(walk->survey));
        buffer_add(&walk->marks, &mark, sizeof mark);
        finding.info.state = TROTH_INBOX_DEAD;
    } else {
        finding.info.state = finding.info.due_in_ms < 0 ? TROTH_INBOX_HELD : TROTH_INBOX_RETRYING;
        finding.info.attempts = (unsigned)db_number(rows, 0, row, ATTEMPTS);
    }
    return has_room(walk->survey) ? visit(walk, &finding, err) : TROTH_OK;
}

static troth_result visit_waiting(struct walk *walk, troth_error *err)
{
    const struct survey *survey = walk->survey;
    troth_result result =
        select_rows(walk, survey->scope & SURVEY_HELD ? "NOT " IS_DEAD : "due_at IS NOT NULL",
                    survey->selection.limit - survey->visited, err);
    for (int64_t row = 0; result == TROTH_OK && row < db_rows(&walk->rows, 0); row++)
        result = visit_row(walk, (size_t)row, false, err);
    return result;
}

/* Read those past the limit too, so that their copies are not taken for dead letters of their own. */
static troth_result visit_dead_rows(struct walk *walk, troth_error *err)
{
    buffer_clear(&walk->marks);
    troth_result result = select_rows(walk, IS_DEAD, SIZE_MAX, err);
    for (int64_t row = 0; result == TROTH_OK && row < db_rows(&walk->rows, 0); row++)
        result = visit_row(walk, (size_t)row, true, err);
    if (walk->marks.size > 0)
        qsort(walk->marks.data, walk->marks.size / sizeof(struct mark), sizeof(struct mark), XXH128_cmp);
    return result == TROTH_OK && walk->marks.failed ? error_no_memory(err) : result;
}

/* Queues may share their dead letters. One that does not name its queue is claimed only by the default name.
 */
static bool is_of_queue(const struct inbox_queue *queue, const struct origin *origin)
{
    char usual[sizeof queue->dead_letters];
    line_format(usual, sizeof usual, "%s" DEAD_SUFFIX, queue->name);
    return origin->queue[0] != '\0' ? strcmp(origin->queue, queue->name) == 0
                                    : strcmp(usual, queue->dead_letters) == 0;
}

/* Remove a dead letter only after its visit, so that a crash in between leaves it in the broker. */
static troth_result visit_dead_letter(struct walk *walk, struct browser *browser, troth_error *err)
{
    struct survey *survey = walk->survey;
    struct letter *letter = browser->letter;
    struct origin origin;
    troth_result result = dead_letter_restore(letter, &origin, err);
    if (result != TROTH_OK || !is_of_queue(&walk->queue, &origin))
        return result;
    const struct mark *mark = find_mark(walk, letter);
    const char *id = survey->selection.id;
    if (mark == NULL && id != NULL && strcmp(id, letter->id) != 0)
        return TROTH_OK;
    bool is_visited = mark != NULL ? mark->was_visited : has_room(survey);
    survey->total += mark == NULL;
    if (mark == NULL && is_visited)
        result = visit(walk,
                       &(struct finding){.info = {.ordering_key = letter->key,
                                                  .state = TROTH_INBOX_DEAD,
                                                  .due_in_ms = -1,
                                                  .error = origin.reason},
                                         .letter = letter},
                       err);
    return result == TROTH_OK && is_visited && survey->removes ? browser_remove(browser, err) : result;
}

/* Open the browser first, so that it does not reach the new dead letter of a row that is replayed here. */
static troth_result visit_dead(struct walk *walk, troth_error *err)
{
    ON_LEAVING(browser_close) struct browser browser = {0};
    struct broker broker = configured_broker(troth_tm_config(troth_session_tm(walk->db.session)));
    troth_result result = TROTH_OK;
    if (walk->survey->removes)
        result = browser_open(&browser, broker, walk->queue.dead_letters, "", err);
    else if (walk->unread.code == TROTH_OK)
        (void)browser_open(&browser, broker, walk->queue.dead_letters, "", &walk->unread);
    if (result == TROTH_OK)
        result = visit_dead_rows(walk, err);
    while (result == TROTH_OK && browser_has_next(&browser) &&
           (result = browser_next(&browser, err)) == TROTH_OK)
        result = visit_dead_letter(walk, &browser, err);
    walk->survey->total += (size_t)(browser.total - browser.read);
    return result;
}

troth_result survey_run(struct survey *survey, troth_session *session, const char *resource, troth_error *err)
{
    ON_LEAVING(walk_release) struct walk walk = {.survey = survey};
    if (survey->selection.version != 0)
        return error_set(err, TROTH_EUSAGE, "the selection is from a newer release; leave `version` 0");
    if (survey->selection.limit == 0)
        survey->selection.limit = SIZE_MAX;
    troth_result result = schema_open(&walk.rows, session, resource, &inbox_schema, err);
    if (result == TROTH_OK && troth_in_transaction(session))
        return error_set(err, TROTH_EUSAGE, "a transaction is open; end it before looking into an inbox");
    if (result == TROTH_OK)
        result = db_open(&walk.db, session, resource, err);
    while (result == TROTH_OK &&
           (result = queues_next(&walk.db, survey->selection.queue, &walk.queue, err)) == TROTH_OK &&
           walk.queue.name[0] != '\0') {
        if (survey->scope & SURVEY_DEAD)
            result = visit_dead(&walk, err);
        if (result == TROTH_OK && survey->scope & SURVEY_RETRYING)
            result = visit_waiting(&walk, err);
    }
    return result != TROTH_OK ? result : error_pass_on(walk.unread.code, &walk.unread, err);
}
