#include "tm/merge/lanes.h"

#include "tm/resource/batch.h"

#include <stdlib.h>

enum { MOST_JOBS_IN_LANE = 4, MOST_BLOCKED_JOBS = 16, LEAST_HEAD_START_MS = 20, SLOW_COMMIT_US = 1200 };

static void add_lane(struct lanes *lanes, struct lane *lane)
{
    TAILQ_INIT(&lane->waiting);
    TAILQ_INSERT_TAIL(&lanes->all, lane, link);
}

void lanes_init(struct lanes *lanes)
{
    TAILQ_INIT(&lanes->all);
    add_lane(lanes, &lanes->alone);
    add_lane(lanes, &lanes->blocked);
}

void lanes_prune(struct lanes *lanes, int64_t before_ms)
{
    for (struct lane *lane = TAILQ_FIRST(&lanes->all), *next; lane != NULL; lane = next) {
        next = TAILQ_NEXT(lane, link);
        if (lane->key.resources == 0 || lane->waiting_count + lane->running_count > 0 ||
            lane->used_ms >= before_ms)
            continue;
        TAILQ_REMOVE(&lanes->all, lane, link);
        free(lane);
    }
}

static bool is_same(const struct merge_key *a, const struct merge_key *b)
{
    return a->resources == b->resources && a->read_only == b->read_only && a->order == b->order &&
           a->isolation == b->isolation;
}

struct lane *lanes_find(struct lanes *lanes, const struct submission *submission)
{
    struct lane *lane;
    if (submission->state != SUBMISSION_MERGES)
        return submission->state == SUBMISSION_BLOCKED ? &lanes->blocked : &lanes->alone;
    TAILQ_FOREACH (lane, &lanes->all, link) {
        if (is_same(&lane->key, &submission->key))
            return lane;
    }
    if ((lane = calloc(1, sizeof *lane)) != NULL) {
        lane->key = submission->key;
        add_lane(lanes, lane);
    }
    return lane;
}

void lanes_add(struct lanes *lanes, struct lane *lane, struct submission *submission)
{
    struct submission *behind = submission->setbacks == 0 ? NULL : TAILQ_FIRST(&lane->waiting);
    while (behind != NULL && behind->setbacks > 0 && behind->since_us <= submission->since_us &&
           lane->key.resources != 0)
        behind = TAILQ_NEXT(behind, link);
    if (behind == NULL || lane->key.resources == 0)
        TAILQ_INSERT_TAIL(&lane->waiting, submission, link);
    else
        TAILQ_INSERT_BEFORE(behind, submission, link);
    submission->lane = lane;
    lane->waiting_count++;
    lanes->waiting_count++;
}

void lanes_remove(struct lanes *lanes, struct submission *submission)
{
    TAILQ_REMOVE(&submission->lane->waiting, submission, link);
    submission->lane->waiting_count--;
    submission->lane = NULL;
    lanes->waiting_count--;
}

/*
 * A group overlaps the commit of another only where commits are slow, or it is full. Otherwise it gains more
 * by growing. It must also be as large as the other, or the groups would get ever smaller.
 */
static bool is_held_up(const struct lane *lane, size_t count, const struct job *job)
{
    bool overlaps = count >= MOST_MEMBERS || (lane->commit_us > SLOW_COMMIT_US && count >= job->first_count);
    bool must_wait = job->locked_us == 0 || (job->lane == lane && !overlaps);
    return must_wait && (job->lane->key.resources & lane->key.resources) != 0 &&
           os_now_ms() < job->overdue_ms;
}

/* Otherwise lanes that use one resource each could take turns to hold up a lane that uses both for ever. */
static bool must_give_way(const struct lanes *lanes, const struct lane *lane)
{
    for (const struct lane *ahead = TAILQ_FIRST(&lanes->all); ahead != lane;
         ahead = TAILQ_NEXT(ahead, link)) {
        if (ahead->waiting_count > 0 && ahead->running_count == 0 &&
            (ahead->key.resources & lane->key.resources) != 0)
            return true;
    }
    return false;
}

bool lanes_admit(const struct lanes *lanes, const struct lane *lane, size_t count)
{
    const struct job *job;
    LIST_FOREACH (job, &lanes->jobs, link) {
        if (is_held_up(lane, count, job))
            return false;
    }
    unsigned most = lane == &lanes->blocked ? MOST_BLOCKED_JOBS : MOST_JOBS_IN_LANE;
    return count > 0 && lane->running_count < most && !must_give_way(lanes, lane);
}

bool lanes_is_quiet(const struct lanes *lanes, const struct lane *lane)
{
    return lane->waiting_count + lane->running_count == 0 && lane->last_count <= 1 &&
           !contention_lasts(&lane->experience.contention) && lanes_admit(lanes, lane, 1);
}

struct lane *lanes_next(const struct lanes *lanes)
{
    struct lane *lane = lanes->waiting_count == 0 ? NULL : TAILQ_FIRST(&lanes->all);
    while (lane != NULL && (lane->waiting_count == 0 || !lanes_admit(lanes, lane, lane->waiting_count)))
        lane = TAILQ_NEXT(lane, link);
    return lane;
}

static void take_members(struct lanes *lanes, struct lane *lane, struct group *group)
{
    size_t most = lane->key.resources == 0 ? 1 : MOST_MEMBERS;
    size_t statement_count = 0;
    group->count = 0;
    for (struct submission *each = TAILQ_FIRST(&lane->waiting), *next; each != NULL && group->count < most;
         each = next) {
        next = TAILQ_NEXT(each, link);
        statement_count += each->batch->statements.count;
        if (group->count > 0 && statement_count > MOST_MERGED_STATEMENTS)
            break;
        lanes_remove(lanes, each);
        group->members[group->count++] = each;
    }
}

void lanes_start(struct lanes *lanes, struct lane *lane, struct job *job)
{
    take_members(lanes, lane, &job->group);
    job->group.experience = &lane->experience;
    job->lane = lane;
    job->first_count = lane->last_count = GREATER(job->group.count, 1);
    job->locked_us = 0;
    lane->used_ms = os_now_ms();
    job->overdue_ms = lane->used_ms + LEAST_HEAD_START_MS + 3 * lane->experience.typical_us / 1000;
    lane->running_count++;
    LIST_INSERT_HEAD(&lanes->jobs, job, link);
    TAILQ_REMOVE(&lanes->all, lane, link);
    TAILQ_INSERT_TAIL(&lanes->all, lane, link);
}

void lanes_finish(struct job *job)
{
    LIST_REMOVE(job, link);
    job->lane->running_count--;
    if (job->locked_us != 0)
        job->lane->commit_us += (os_now_us() - job->locked_us - job->lane->commit_us) / 16;
}
