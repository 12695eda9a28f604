#include "tests/unit/stores.h"

#include "tm/store/directory/disk.h"

#include <stdlib.h>
#include <sys/stat.h>

static const struct participant orders = {.name = "orders", .server = 11};

int stores_set_up(void **state)
{
    struct stores *f = *state = calloc(1, sizeof *f);
    scratch_create(f->directory);
    f->onlooker = directory_store_create(f->directory);
    writer_start(f);
    return 0;
}

int stores_tear_down(void **state)
{
    struct stores *f = *state;
    if (f->writer != NULL)
        writer_crash(f);
    f->onlooker->ops->destroy(f->onlooker);
    survey_release(&f->survey);
    scratch_remove(f->directory);
    free(f);
    return 0;
}

void writer_start(struct stores *f)
{
    struct claim claim;
    f->writer = directory_store_create(f->directory);
    if (!f->writer->ops->claim(f->writer, &claim, &f->fault) ||
        !f->writer->ops->enroll(f->writer, claim.owner, &orders, &f->fault))
        fail_msg("%s", f->fault.text);
    f->owner = claim.owner;
}

void writer_crash(struct stores *f)
{
    f->writer->ops->destroy(f->writer);
    f->writer = NULL;
}

void writer_close(struct stores *f)
{
    f->writer->ops->resign(f->writer, true);
    writer_crash(f);
}

enum store_write writer_decide(const struct stores *f, uint64_t sequence)
{
    struct participant participants[] = {
        orders, {.name = "billing", .state = PARTICIPANT_AWAITS_RESTART, .server = 22, .run = sequence}};
    struct fault fault;
    return f->writer->ops->decide(
        f->writer, &(struct decision){{f->owner, sequence}, .participants = {participants, 2, 2}}, &fault);
}

void writer_finish(const struct stores *f, uint64_t sequence)
{
    struct participant done = {.name = "orders", .state = PARTICIPANT_DONE};
    f->writer->ops->progress(f->writer,
                             &(struct decision){{f->owner, sequence}, .participants = {&done, 1, 1}});
}

void writer_decide_many(const struct stores *f, uint64_t count)
{
    for (uint64_t sequence = 1; sequence <= count; sequence++)
        assert_int_equal(writer_decide(f, sequence), STORE_DURABLE);
}

static const struct log_state *survey(struct stores *f, enum survey_mode mode)
{
    survey_release(&f->survey);
    if (!f->onlooker->ops->survey(f->onlooker, mode, &f->survey, &f->fault))
        fail_msg("%s", f->fault.text);
    return &f->survey.state;
}

const struct log_state *look(struct stores *f)
{
    return survey(f, SURVEY_LOOK);
}

const struct log_state *revoke_and_look(struct stores *f)
{
    return survey(f, SURVEY_REVOKE);
}

const struct owner *surveyed_owner(const struct stores *f)
{
    const struct owner *owner = state_owner(&f->survey.state, f->owner);
    assert_non_null(owner);
    return owner;
}

void assert_decided(const struct stores *f, uint64_t count)
{
    uint64_t sequence = 0;
    assert_int_equal(f->survey.state.decisions.count, count);
    ARRAY_EACH (const struct decision, decision, &f->survey.state.decisions) {
        const struct participant *participants = decision->participants.items;
        assert_int_equal(decision->key.owner, f->owner);
        assert_int_equal(decision->key.sequence, ++sequence);
        assert_int_equal(decision->participants.count, 2);
        assert_string_equal(participants[0].name, orders.name);
        assert_int_equal(participants[0].server, orders.server);
        assert_int_equal(participants[1].run, sequence);
    }
}

const char *slot_file(const struct stores *f, unsigned number)
{
    return text("%s/" SLOT_NAME_FORMAT, f->directory, number);
}

int64_t slot_size(const struct stores *f, unsigned number)
{
    struct stat status;
    return stat(slot_file(f, number), &status) == 0 ? status.st_size : -1;
}
