#include "tm/deadlock/scout.h"

#include "tm/txn/txn.h"

enum {
    PAUSE_MS = 20,
    JITTER_MS = 20, /* Or two processes could keep reading in the moment between each other's posts. */
    PAUSE_PER_PROCESS_MS = 4,
    ROWS_PER_PAUSE_MS = 20,
    REPLY_MS = 2000,
    SNAPSHOT_KEPT_MS = 1000, /* Beyond the pause. */
    POSTS_KEPT_MS = 100,
    MOST_MISSES = 2,
    RECONNECT_MS = 1000,
    CONNECTION_KEPT_MS = 10000,
    LONGEST_BORROWED_PAUSE_MS = 100,
};

/* One reading of the server, and what follows from it. */
struct round {
    struct scout *scout;
    troth_tm *tm;
    struct array posts;
    struct snapshot own_view; /* What this process knows without the server. */
    struct array cycles;
    struct array victims; /* Of pointers to transactions, which cannot end until they are let go. */
};

static struct txid posted_id(const struct txn *txn)
{
    return (struct txid){txn->entry.txid.owner, txn->entry.txid.sequence & POST_SEQUENCE_MASK};
}

/* It needs the manager's lock. A post that finds no memory is only missing from this round. */
static void gather_posts(struct round *round)
{
    struct in_flight *entry;
    LIST_FOREACH (entry, &round->tm->in_flight, link) {
        const struct txn *txn = (const struct txn *)entry;
        const struct branch *branch = &txn->branches[round->scout->index];
        if (!txn->victim.is_stuck || !branch_is_started(branch) || round->posts.count == MOST_POSTS)
            continue;
        uint32_t connection = branch->fence.connection;
        struct rm_post post = {posted_id(txn).owner, (uint32_t)posted_id(txn).sequence,
                               txn->victim.since,    branch->wait.activity.has_worked,
                               connection,           .session = connection};
        (void)array_append(&round->posts, &post, sizeof post);
        (void)array_append(&round->own_view.waits.posts, &post, sizeof post);
        if (branch->wait.activity.is_busy)
            (void)array_append(&round->own_view.waits.waits, &(struct rm_wait){.waiter = connection},
                               sizeof(struct rm_wait));
    }
}

static bool connect_scout(struct scout *scout, struct resource *resource)
{
    struct fault unused;
    if (rm_is_open(scout->rm) && rm_is_broken(scout->rm))
        rm_close(scout->rm);
    if (rm_is_open(scout->rm) || os_now_ms() < scout->next_connect_ms)
        return rm_is_open(scout->rm);
    scout->next_connect_ms = os_now_ms() + RECONNECT_MS;
    return resource_connect(resource, &scout->rm, os_random(), &unused);
}

/* Borrow the reserve if the server has no connection to spare. Returns NULL if recovery needs that. */
static struct rm *take_connection(struct scout *scout)
{
    struct resource *resource = &scout->detector->tm->resources[scout->index];
    if (connect_scout(scout, resource))
        return scout->rm;
    return reserve_take_if_idle(&resource->reserve) ? resource->reserve.rm : NULL;
}

static void give_back_connection(const struct scout *scout, const struct rm *rm)
{
    if (rm != scout->rm)
        reserve_give_back(&scout->detector->tm->resources[scout->index].reserve);
}

/* Wait longer on the reserve, since a late reply closes it, and a waiting thread would take its place. */
static int64_t reply_deadline_ms(const struct scout *scout, const struct rm *rm)
{
    return rm == scout->rm ? os_now_ms() + REPLY_MS : manager_server_deadline(scout->detector->tm);
}

/* Take most of a long pause without the reserve, so that recovery never waits long for it. */
static int read_waits(const struct round *round, int64_t pause_ms, struct snapshot *snapshot)
{
    struct scout *scout = round->scout;
    struct rm *rm = take_connection(scout);
    if (rm == NULL)
        return XAER_RMFAIL;
    int64_t posted_ms = rm == scout->rm ? pause_ms : LESSER(pause_ms, LONGEST_BORROWED_PAUSE_MS);
    int code = rm_read_waits(rm, &round->posts, posted_ms, &snapshot->waits,
                             reply_deadline_ms(scout, rm) + posted_ms);
    snapshot->server = rm_server(rm);
    give_back_connection(scout, rm);
    if (code == XA_OK && posted_ms < pause_ms)
        os_sleep_ms(pause_ms - posted_ms);
    return code;
}

/* The more processes look and the more they see, the less often each looks, so that together they cost
 * little. */
static int64_t extra_pause_ms(const struct rm_waits *waits)
{
    int64_t pause_ms = (int64_t)(waits->posts.count + waits->waits.count) / ROWS_PER_PAUSE_MS;
    ARRAY_EACH (const struct rm_post, post, &waits->posts)
        pause_ms += post != waits->posts.items && post->owner != post[-1].owner ? PAUSE_PER_PROCESS_MS : 0;
    return pause_ms;
}

/*
 * Returns false if no reading was due yet. If the server cannot be asked, it counts as one that will not say.
 */
static bool take_snapshot(struct round *round, struct snapshot *snapshot)
{
    struct scout *scout = round->scout;
    const struct resource *resource = &round->tm->resources[scout->index];
    int64_t pause_ms = PAUSE_MS + scout->extra_pause_ms + (int64_t)(os_random() % JITTER_MS);
    *snapshot = (struct snapshot){.resource = resource->config->name};
    int code = read_waits(round, pause_ms, snapshot);
    if (code == XA_OK || code == RM_NOT_DUE) {
        rm_waits_release(&round->own_view.waits);
    } else {
        rm_waits_release(&snapshot->waits);
        snapshot->server = scout->index;
        snapshot->waits = round->own_view.waits;
        os_sleep_ms(pause_ms);
    }
    if (code == RM_NOT_DUE)
        return false;
    scout->extra_pause_ms = extra_pause_ms(&snapshot->waits);
    snapshot->taken_ms = os_now_ms();
    return true;
}

/* A process has no posts up between two of its rounds, so one that is missing keeps those of the last
 * reading. */
static void fill_gaps(struct snapshot *snapshot, const struct snapshot *last)
{
    struct array *posts = &snapshot->waits.posts;
    const struct rm_post *old = last->waits.posts.items;
    bool is_missing = false;
    if (last->server != snapshot->server || last->taken_ms < snapshot->taken_ms - POSTS_KEPT_MS)
        return;
    for (size_t i = 0; i < last->waits.posts.count; i++) {
        if (i == 0 || old[i].owner != old[i - 1].owner)
            is_missing = array_find(posts, &old[i].owner, sizeof old[i].owner, sizeof *old) == NULL;
        struct rm_post kept = old[i];
        if (is_missing && ++kept.missed_count <= MOST_MISSES)
            (void)array_append(posts, &kept, sizeof kept);
    }
}

static void find_cycles(struct round *round, struct snapshot snapshot)
{
    struct detector *detector = round->scout->detector;
    size_t home = round->scout->index;
    const struct rm_post *first = round->posts.items;
    os_lock(&detector->lock);
    fill_gaps(&snapshot, &detector->snapshots[home]);
    rm_waits_release(&detector->snapshots[home].waits);
    detector->snapshots[home] = snapshot;
    if (first != NULL) /* The newest, whose owner is the current one. */
        graph_find_cycles(detector->snapshots, round->tm->config->resource_count, home,
                          snapshot.taken_ms - SNAPSHOT_KEPT_MS - round->scout->extra_pause_ms, first->owner,
                          &round->cycles);
    os_unlock(&detector->lock);
}

static void judge(const struct round *round, struct txn *txn, struct branch_wait *wait)
{
    struct txid id = posted_id(txn);
    const struct cycle *cycle = array_find(&round->cycles, &id, sizeof id, sizeof *cycle);
    int64_t now_ms = os_now_ms();
    if (cycle == NULL)
        return;
    if (wait->suspected_ms == 0 ||
        now_ms - wait->suspected_ms > 2 * (SNAPSHOT_KEPT_MS + round->scout->extra_pause_ms))
        wait->suspected_ms = now_ms;
    else if (cycle->seen_ms > wait->suspected_ms)
        victim_choose(&txn->victim, cycle->text, cycle->has_older);
}

/* It needs the manager's lock. A victim is interrupted wherever it waits, since it keeps its locks until it
 * returns. */
static void choose_victims(struct round *round)
{
    struct in_flight *entry;
    LIST_FOREACH (entry, &round->tm->in_flight, link) {
        struct txn *txn = (struct txn *)entry;
        struct branch *branch = &txn->branches[round->scout->index];
        if (!txn->victim.is_stuck || txn->victim.is_immune || !branch_is_started(branch))
            continue;
        struct rm_activity activity = rm_activity(branch->connection->rm);
        if (!activity.is_busy || activity.progress != branch->wait.activity.progress)
            continue;
        judge(round, txn, &branch->wait);
        if (txn->victim.is_chosen && array_append(&round->victims, (void *)&txn, sizeof(struct txn *)))
            txn->victim.interrupter_count++;
    }
}

/* Cancelling the statement keeps the application's connection. Failing that, cutting it ends the wait too. */
static void interrupt(const struct round *round, struct txn *txn)
{
    const struct branch *branch = &txn->branches[round->scout->index];
    os_lock(&round->tm->lock);
    struct rm_fence fence = branch->fence;
    os_unlock(&round->tm->lock);
    struct rm *rm = take_connection(round->scout);
    bool cancelled = rm != NULL && rm_interrupt(rm, fence, reply_deadline_ms(round->scout, rm)) == XA_OK;
    if (rm != NULL)
        give_back_connection(round->scout, rm);
    os_lock(&round->tm->lock);
    if (!cancelled && branch_is_started(branch))
        rm_cut(branch->connection->rm);
    txn->victim.interrupter_count--;
    os_wake_all(&round->tm->lock);
    os_unlock(&round->tm->lock);
}

/* It needs the manager's lock, and lets go of it meanwhile. */
static void make_round(struct scout *scout)
{
    struct round round = {.scout = scout, .tm = scout->detector->tm};
    struct snapshot snapshot;
    gather_posts(&round);
    os_unlock(&round.tm->lock);
    if (take_snapshot(&round, &snapshot))
        find_cycles(&round, snapshot);
    os_lock(&round.tm->lock);
    choose_victims(&round);
    os_unlock(&round.tm->lock);
    ARRAY_EACH (struct txn *const, victim, &round.victims)
        interrupt(&round, *victim);
    array_release(&round.posts);
    array_release(&round.cycles);
    array_release(&round.victims);
    os_lock(&round.tm->lock);
}

void *scout_run(void *argument)
{
    struct scout *scout = argument;
    struct os_lock *lock = &scout->detector->tm->lock;
    int64_t close_at_ms = NO_DEADLINE;
    os_lock(lock);
    while (!scout->detector->stopping) {
        if (scout->is_wanted) {
            make_round(scout);
            close_at_ms = os_now_ms() + CONNECTION_KEPT_MS;
        } else if (os_now_ms() < close_at_ms) {
            os_wait(lock, close_at_ms);
        } else {
            os_unlock(lock);
            rm_close(scout->rm);
            close_at_ms = NO_DEADLINE;
            os_lock(lock);
        }
    }
    os_unlock(lock);
    return NULL;
}
