#include "xa/pool.h"

#include "xa/base/os.h"
#include "xa/url.h"
#include "xa/xid.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

static struct os_lock lock;
static struct member *members;
static struct array heuristics;
static _Thread_local struct opening *openings;
static _Thread_local struct opening *closed; /* Those that have a visitor or a lost branch to pass on. */
static pthread_key_t exit_key;               /* Its destructor closes the openings of a thread that ends. */

static void close_openings(void *unused)
{
    (void)unused;
    while (openings != NULL)
        pool_close(openings);
    while (closed != NULL)
        visitor_destroy(pool_take_closed_visitor(closed->rmid));
}

/* A forked child starts with nothing open. It must send nothing on the connections it inherited. */
static void start_empty(void)
{
    os_lock_init(&lock);
    members = NULL;
    heuristics = (struct array){0};
    openings = closed = NULL;
}

__attribute__((constructor)) static void set_up(void)
{
    pthread_key_create(&exit_key, close_openings);
    start_empty();
    pthread_atfork(NULL, NULL, start_empty);
}

static struct opening *find_opening(struct opening *list, int rmid)
{
    struct opening *opening = list;
    while (opening != NULL && opening->rmid != rmid)
        opening = opening->next;
    return opening;
}

struct opening *pool_opening(int rmid)
{
    return find_opening(openings, rmid);
}

struct opening *pool_only_opening(void)
{
    return openings != NULL && openings->next == NULL ? openings : NULL;
}

bool pool_read_parameters(struct opening *opening, struct fault *fault)
{
    struct buffer value = {0};
    url_remove_parameter(&opening->url, "separate_visits", &value);
    bool is_true = value.data != NULL && strcmp(value.data, "true") == 0;
    bool is_valid = value.data == NULL || is_true || strcmp(value.data, "false") == 0;
    buffer_release(&value);
    opening->allows_one_visit = opening->sharing == RM_DETACHED && !is_true;
    return is_valid || fault_set(fault, FAULT_PERMANENT, "separate_visits in the URL must be true or false");
}

/* A monitor may close and reopen in the middle of the service that lost its branch. */
static bool take_lost_branch(int rmid)
{
    struct opening *former = find_opening(closed, rmid);
    if (former == NULL || !former->has_lost_branch)
        return false;
    former->has_lost_branch = false;
    if (former->visitor == NULL)
        (void)pool_take_closed_visitor(rmid);
    return true;
}

struct opening *pool_open(const struct opening *given)
{
    struct opening *opening = malloc(sizeof *opening);
    if (opening == NULL || pthread_setspecific(exit_key, &openings) != 0) {
        free(opening);
        return NULL;
    }
    *opening = *given;
    opening->has_lost_branch = take_lost_branch(given->rmid);
    opening->next = openings;
    openings = opening;
    return opening;
}

static bool is_abandoned(const struct member *member)
{
    if (member->home != NULL || member->borrowed || member->worker != NULL)
        return false;
    ARRAY_EACH (const void *, suspender, &member->suspenders) {
        if (*suspender != NULL)
            return false;
    }
    /* Another thread may yet prepare or roll back a branch that has ended. */
    return member->suspenders.count > 0 ||
           (rm_state(member->rm) != RM_ENDED && rm_state(member->rm) != RM_ROLLBACK_ONLY);
}

/* The caller holds the lock. */
static void drop_abandoned(void)
{
    for (struct member **link = &members; *link != NULL;) {
        struct member *member = *link;
        if (!is_abandoned(member)) {
            link = &member->next;
            continue;
        }
        *link = member->next;
        rm_destroy(member->rm);
        array_release(&member->suspenders);
        free(member);
    }
}

/* Roll back the branch of a thread that ended while working on it, since that work is incomplete. */
static void undo_work(struct member *member)
{
    os_lock(&lock);
    while (member->borrowed)
        os_wait(&lock, NO_DEADLINE);
    member->borrowed = true;
    os_unlock(&lock);
    rm_close(member->rm);
    member->worker = NULL;
    pool_return(member, NULL);
}

void pool_close(struct opening *opening)
{
    if (opening->visitor != NULL)
        visitor_close(opening->visitor);
    if (opening->working != NULL)
        undo_work(opening->working);
    os_lock(&lock);
    for (struct member *member = members; member != NULL; member = member->next) {
        if (member->home == opening)
            member->home = NULL;
        /* The suspension still counts, so that no other thread can prepare work that was never ended. */
        ARRAY_EACH (const void *, suspender, &member->suspenders) {
            if (*suspender == opening)
                *suspender = NULL;
        }
    }
    drop_abandoned();
    os_unlock(&lock);

    struct opening **link = &openings;
    while (*link != opening)
        link = &(*link)->next;
    *link = opening->next;
    rm_scan_release(&opening->scan);
    buffer_release(&opening->url);
    if (opening->visitor == NULL && !opening->has_lost_branch) {
        free(opening);
        return;
    }
    opening->next = closed;
    closed = opening;
}

struct visitor *pool_take_closed_visitor(int rmid)
{
    for (struct opening **link = &closed; *link != NULL; link = &(*link)->next) {
        struct opening *opening = *link;
        if (opening->rmid != rmid)
            continue;
        struct visitor *visitor = opening->visitor;
        *link = opening->next;
        free(opening);
        return visitor;
    }
    return NULL;
}

static struct member *find_carrier(int rmid, const XID *xid)
{
    struct member *member = members;
    while (member != NULL && !(member->rmid == rmid && member->has_branch && xid_equal(&member->xid, xid)))
        member = member->next;
    return member;
}

struct member *pool_borrow_carrier(const struct opening *opening, const XID *xid)
{
    struct member *member;
    os_lock(&lock);
    while ((member = find_carrier(opening->rmid, xid)) != NULL && member->borrowed)
        os_wait(&lock, NO_DEADLINE); /* The borrower's own call has a deadline. */
    if (member != NULL)
        member->borrowed = true;
    os_unlock(&lock);
    return member;
}

static struct member *add_member(struct opening *opening, struct fault *fault)
{
    struct member *member = calloc(1, sizeof *member);
    if (member == NULL) {
        fault_no_memory(fault);
        return NULL;
    }
    member->rm = rm_create(opening->driver,
                           &(struct rm_target){.url = opening->url.data,
                                               .sharing = opening->sharing,
                                               .allows_one_visit = opening->allows_one_visit},
                           fault);
    if (member->rm == NULL) {
        free(member);
        return NULL;
    }
    member->rmid = opening->rmid;
    member->home = opening;
    member->next = members;
    members = member;
    return member;
}

static bool is_free(const struct member *member, const struct opening *opening)
{
    return member->home == opening && !member->borrowed && !member->has_branch;
}

struct member *pool_borrow_free(struct opening *opening, bool spare, struct fault *fault)
{
    os_lock(&lock);
    struct member *member = opening->current;
    if (member == NULL || spare || !is_free(member, opening)) {
        member = members;
        while (member != NULL && (member == opening->current || !is_free(member, opening)))
            member = member->next;
    }
    if (member == NULL)
        member = add_member(opening, fault);
    if (member != NULL)
        member->borrowed = true;
    if (member != NULL && !spare)
        opening->current = member;
    os_unlock(&lock);
    return member;
}

struct member *pool_borrow_idle(struct opening *opening, struct fault *fault)
{
    os_lock(&lock);
    bool spare = opening->current != NULL && !is_free(opening->current, opening);
    os_unlock(&lock);
    return pool_borrow_free(opening, spare, fault);
}

bool pool_add_suspender(struct member *member, const struct opening *opening)
{
    os_lock(&lock);
    bool added = array_append(&member->suspenders, &opening, sizeof(void *));
    os_unlock(&lock);
    return added;
}

void pool_remove_suspender(struct member *member, const struct opening *opening)
{
    os_lock(&lock);
    const void *found = array_find(&member->suspenders, &opening, sizeof(void *), sizeof(void *));
    if (found != NULL)
        array_remove(&member->suspenders, found, sizeof(void *));
    os_unlock(&lock);
}

bool pool_has_suspender(const struct member *member, const struct opening *opening)
{
    os_lock(&lock);
    bool found = array_find(&member->suspenders, &opening, sizeof(void *), sizeof(void *)) != NULL;
    os_unlock(&lock);
    return found;
}

void pool_return(struct member *member, const XID *xid)
{
    os_lock(&lock);
    assert(member->borrowed);
    member->borrowed = false;
    member->has_branch = rm_state(member->rm) > RM_READY;
    if (member->has_branch && xid != NULL)
        member->xid = *xid;
    if (!member->has_branch)
        member->suspenders.count = 0;
    if (member->home == NULL)
        drop_abandoned();
    os_wake_all(&lock);
    os_unlock(&lock);
}

bool pool_add_heuristic(const struct heuristic *heuristic)
{
    os_lock(&lock);
    bool added = array_append(&heuristics, heuristic, sizeof *heuristic);
    os_unlock(&lock);
    return added;
}

static const struct heuristic *find_heuristic(int rmid, const XID *xid)
{
    ARRAY_EACH (const struct heuristic, heuristic, &heuristics) {
        if (heuristic->rmid == rmid && xid_equal(&heuristic->xid, xid))
            return heuristic;
    }
    return NULL;
}

bool pool_find_heuristic(int rmid, const XID *xid, struct heuristic *found)
{
    os_lock(&lock);
    const struct heuristic *kept = find_heuristic(rmid, xid);
    if (kept != NULL)
        *found = *kept;
    os_unlock(&lock);
    return kept != NULL;
}

void pool_remove_heuristic(int rmid, const XID *xid)
{
    os_lock(&lock);
    const struct heuristic *kept = find_heuristic(rmid, xid);
    if (kept != NULL)
        array_remove(&heuristics, kept, sizeof *kept);
    os_unlock(&lock);
}

bool pool_add_heuristics_to_scan(int rmid, struct rm_scan *scan)
{
    bool added = true;
    os_lock(&lock);
    ARRAY_EACH (const struct heuristic, heuristic, &heuristics) {
        if (heuristic->rmid == rmid)
            added = added && rm_scan_add(scan, &heuristic->xid);
    }
    os_unlock(&lock);
    return added;
}
