#include "tm/deadlock/graph.h"

#include "xa/base/fault.h"

#include <stdlib.h>
#include <string.h>

struct vertex {
    uint64_t server; /* These two are its key. */
    uint64_t session;
    const struct rm_post *post; /* Or NULL. */
    struct vertex *sibling;     /* The next in a ring of its transaction's branches. */
    const struct edge *edges;
    size_t edge_count;

    /* For the search that last reached it: */
    size_t search;
    const struct vertex *from;
    const struct edge *led_by; /* The wait that led here. NULL if the path crossed. */
    struct vertex *next_to_visit;
    size_t guessed_in;               /* The search in which it was last taken for an unknown holder, */
    const struct vertex *guessed_by; /* and the waiter that took it so. */
};

struct edge {
    uint64_t server;
    uint64_t waiter;
    const struct rm_wait *wait;
    const struct snapshot *snapshot;
};

struct graph {
    struct array vertices; /* By key. */
    struct array edges;    /* By waiter. */
    struct array posted;   /* Of pointers to vertices, by transaction. */

    size_t search;
    struct vertex *start;
    struct vertex *last_to_visit;
    const struct vertex *end; /* The branch of the start's transaction at which a cycle closes. */
};

/* A vertex and an edge both start with a server and a session. */
static int by_key(const void *a, const void *b)
{
    const uint64_t *first = a;
    const uint64_t *second = b;
    return txid_compare((struct txid){first[0], first[1]}, (struct txid){second[0], second[1]});
}

static struct txid txid_of(const struct rm_post *post)
{
    return (struct txid){post->owner, post->sequence};
}

static int by_transaction(const void *a, const void *b)
{
    return txid_compare(txid_of((*(struct vertex *const *)a)->post),
                        txid_of((*(struct vertex *const *)b)->post));
}

static void sort(struct array *array, size_t size, int (*order)(const void *, const void *))
{
    if (array->count > 0)
        qsort(array->items, array->count, size, order);
}

static void *find(const struct array *array, size_t size, const void *key,
                  int (*order)(const void *, const void *))
{
    return array->count == 0 ? NULL : bsearch(key, array->items, array->count, size, order);
}

static struct vertex *vertex_at(const struct graph *graph, uint64_t server, uint64_t session)
{
    return find(&graph->vertices, sizeof(struct vertex), (uint64_t[]){server, session}, by_key);
}

/* ---- Building. A session that neither waits nor is posted leads nowhere, and gets no vertex. ---- */

static bool add_snapshot(struct graph *graph, const struct snapshot *snapshot)
{
    bool added = true;
    ARRAY_EACH (const struct rm_post, post, &snapshot->waits.posts)
        added =
            added &&
            array_append(&graph->vertices,
                         &(struct vertex){.server = snapshot->server, .session = post->session, .post = post},
                         sizeof(struct vertex));
    ARRAY_EACH (const struct rm_wait, wait, &snapshot->waits.waits)
        added = added &&
                array_append(&graph->vertices,
                             &(struct vertex){.server = snapshot->server, .session = wait->waiter},
                             sizeof(struct vertex)) &&
                array_append(&graph->edges, &(struct edge){snapshot->server, wait->waiter, wait, snapshot},
                             sizeof(struct edge));
    return added;
}

static void merge_vertices(struct graph *graph)
{
    struct vertex *kept = graph->vertices.items;
    sort(&graph->vertices, sizeof *kept, by_key);
    ARRAY_EACH (const struct vertex, vertex, &graph->vertices) {
        if (by_key(kept, vertex) != 0)
            *++kept = *vertex;
        else if (vertex->post != NULL)
            kept->post = vertex->post;
    }
    graph->vertices.count = kept == NULL ? 0 : (size_t)(kept - (struct vertex *)graph->vertices.items) + 1;
}

static bool link_vertices(struct graph *graph)
{
    sort(&graph->edges, sizeof(struct edge), by_key);
    ARRAY_EACH (const struct edge, edge, &graph->edges) {
        struct vertex *waiter = vertex_at(graph, edge->server, edge->waiter);
        waiter->edges = waiter->edge_count++ == 0 ? edge : waiter->edges;
    }
    ARRAY_EACH (struct vertex, vertex, &graph->vertices) {
        vertex->sibling = vertex;
        if (vertex->post != NULL && !array_append(&graph->posted, (void *)&vertex, sizeof(struct vertex *)))
            return false;
    }
    sort(&graph->posted, sizeof(struct vertex *), by_transaction);
    struct vertex **posted = (struct vertex **)graph->posted.items;
    for (size_t i = 1; i < graph->posted.count; i++) {
        if (by_transaction((void *)&posted[i - 1], (void *)&posted[i]) != 0)
            continue;
        posted[i]->sibling = posted[i - 1]->sibling;
        posted[i - 1]->sibling = posted[i];
    }
    return true;
}

/* ---- Searching, breadth first. ---- */

static bool is_same_transaction(const struct vertex *a, const struct vertex *b)
{
    return a->post != NULL && b->post != NULL && txid_compare(txid_of(a->post), txid_of(b->post)) == 0;
}

static bool is_older(const struct rm_post *a, const struct rm_post *b)
{
    return a->since != b->since ? a->since < b->since : txid_compare(txid_of(a), txid_of(b)) < 0;
}

static bool visit(struct graph *graph, struct vertex *vertex, const struct vertex *from,
                  const struct edge *led_by)
{
    if (vertex->search == graph->search)
        return false;
    vertex->search = graph->search;
    vertex->from = from;
    vertex->led_by = led_by;
    vertex->next_to_visit = NULL;
    graph->last_to_visit = graph->last_to_visit->next_to_visit = vertex;
    return true;
}

static void reach(struct graph *graph, struct vertex *holder, const struct vertex *waiter,
                  const struct edge *edge)
{
    if (holder == NULL || !visit(graph, holder, waiter, edge) || holder->post == NULL)
        return;
    if (is_same_transaction(holder, graph->start) && graph->end == NULL)
        graph->end = holder;
    for (struct vertex *other = holder->sibling;
         other != holder && is_older(holder->post, graph->start->post); other = other->sibling)
        (void)visit(graph, other, holder, NULL);
}

/* A prepared branch keeps its connection, and so its post, although the server shows no session for its
 * locks. */
static void reach_prepared(struct graph *graph, const struct vertex *waiter, const struct edge *edge)
{
    struct gtrid gtrid;
    if (gtrid_from_xid(&gtrid, (const XID *)edge->snapshot->waits.prepared.items + edge->wait->prepared -
                                   1) != GTRID_CURRENT)
        return;
    struct rm_post post = {.owner = gtrid.txid.owner, .sequence = gtrid.txid.sequence & POST_SEQUENCE_MASK};
    const struct vertex *wanted = &(struct vertex){.post = &post};
    struct vertex **found = (struct vertex **)find(&graph->posted, sizeof(struct vertex *),
                                                   (const void *)&wanted, by_transaction);
    for (struct vertex *branch = found == NULL ? NULL : *found; branch != NULL;
         branch = branch->sibling == *found ? NULL : branch->sibling) {
        if (branch->server == edge->server)
            reach(graph, branch, waiter, edge);
    }
}

static bool is_in_database(const struct vertex *vertex, const struct edge *edge)
{
    return vertex->post != NULL && vertex->server == edge->server &&
           vertex->post->database == edge->wait->database;
}

static bool may_hold(const struct vertex *vertex, const struct edge *edge)
{
    return is_in_database(vertex, edge) && vertex->post->has_worked;
}

static bool is_guess(const struct edge *edge)
{
    return edge->wait->prepared == 0 && edge->wait->holder == UNKNOWN_HOLDER;
}

static bool waits_by_guess(const struct vertex *vertex)
{
    return vertex->edges != NULL && is_guess(vertex->edges);
}

/* Whether another branch of its transaction may hold locks in that database. */
static bool has_twin(const struct vertex *vertex, const struct edge *edge)
{
    for (const struct vertex *other = vertex->sibling; other != vertex; other = other->sibling) {
        if (may_hold(other, edge))
            return true;
    }
    return false;
}

/*
 * With a twin, two transactions could each guess a cycle through the other, and both would give way. So the
 * older one does not follow such a guess, and the younger one gives way even if only the older has a twin.
 */
static void guess(struct graph *graph, struct vertex *holder, const struct vertex *waiter,
                  const struct edge *edge)
{
    if (!may_hold(holder, edge) || is_same_transaction(holder, waiter))
        return;
    if (is_older(graph->start->post, holder->post) && (waits_by_guess(holder) || has_twin(holder, edge)))
        return;
    if (holder == graph->start && graph->end == NULL && waits_by_guess(holder) && has_twin(waiter, edge) &&
        is_older(waiter->post, holder->post)) {
        holder->from = waiter;
        holder->led_by = edge;
        graph->end = holder;
    }
    reach(graph, holder, waiter, edge);
}

/*
 * Assume that it waits for every other transaction that has worked in its database. If an earlier waiter
 * there has done so, only that one's own branches are left.
 */
static void reach_unknown(struct graph *graph, const struct vertex *waiter, const struct edge *edge)
{
    if (waiter->guessed_in == graph->search) {
        struct vertex *branch = waiter->guessed_by->sibling;
        do {
            guess(graph, branch, waiter, edge);
            branch = branch->sibling;
        } while (branch != waiter->guessed_by->sibling);
        return;
    }
    ARRAY_EACH (struct vertex *const, each, &graph->posted) {
        if (!is_in_database(*each, edge))
            continue;
        (*each)->guessed_in = graph->search;
        (*each)->guessed_by = waiter;
        guess(graph, *each, waiter, edge);
    }
}

static bool must_give_way(struct graph *graph, struct vertex *start)
{
    graph->search++;
    graph->end = NULL;
    graph->start = graph->last_to_visit = start;
    (void)visit(graph, start, NULL, NULL);
    start->next_to_visit = NULL;
    for (const struct vertex *waiter = start; waiter != NULL && graph->end == NULL;
         waiter = waiter->next_to_visit) {
        for (const struct edge *edge = waiter->edges;
             edge != NULL && edge < waiter->edges + waiter->edge_count; edge++) {
            if (edge->wait->prepared != 0)
                reach_prepared(graph, waiter, edge);
            else if (is_guess(edge))
                reach_unknown(graph, waiter, edge);
            else
                reach(graph, vertex_at(graph, edge->server, edge->wait->holder), waiter, edge);
        }
    }
    return graph->end != NULL;
}

/* The path is walked from its end, so each step goes in front. */
static void describe_step(const struct graph *graph, const struct vertex *holder, struct cycle *cycle)
{
    char name[TROTH_ID_SIZE + 16] = "it";
    const struct edge *edge = holder->led_by;
    if (holder->post == NULL) {
        line_format(name, sizeof name, "server session %llu", (unsigned long long)holder->session);
    } else if (holder != graph->end) {
        strcpy(name, "transaction "); /* NOLINT(clang-analyzer-security.insecureAPI.strcpy): it fits. */
        txid_to_text(txid_of(holder->post), name + strlen(name));
    }
    line_format(cycle->text, sizeof cycle->text, "on \"%s\"%s for %s%s%s", edge->snapshot->resource,
                is_guess(edge) ? " (which hides its waits; see `troth doctor`), presumably" : "", name,
                holder == graph->end ? "" : ", which waited ", cycle->text);
    cycle->seen_ms = LESSER(cycle->seen_ms, edge->snapshot->taken_ms);
}

static void describe(const struct graph *graph, struct cycle *cycle)
{
    const struct vertex *holder = graph->end;
    *cycle = (struct cycle){.victim = txid_of(graph->start->post), .seen_ms = INT64_MAX};
    do {
        cycle->has_older |= holder->post != NULL && is_older(holder->post, graph->start->post);
        if (holder->led_by != NULL)
            describe_step(graph, holder, cycle);
        holder = holder->from;
    } while (holder != graph->start);
}

/* Two resources on one server see the same, so only the later reading counts. */
static bool is_superseded(const struct snapshot *snapshot, const struct snapshot *all, size_t count)
{
    for (const struct snapshot *other = all; other < all + count; other++) {
        if (other->server == snapshot->server &&
            (other->taken_ms > snapshot->taken_ms ||
             (other->taken_ms == snapshot->taken_ms && other < snapshot)))
            return true;
    }
    return false;
}

void graph_find_cycles(const struct snapshot *snapshots, size_t count, size_t home, int64_t since_ms,
                       uint64_t owner, struct array *cycles)
{
    struct graph graph = {0};
    bool is_whole = true;
    for (size_t i = 0; i < count; i++)
        is_whole =
            is_whole && (snapshots[i].taken_ms < since_ms || is_superseded(&snapshots[i], snapshots, count) ||
                         add_snapshot(&graph, &snapshots[i]));
    merge_vertices(&graph);
    is_whole = is_whole && link_vertices(&graph);
    ARRAY_EACH (struct vertex, vertex, &graph.vertices) {
        bool is_ours =
            vertex->server == snapshots[home].server && vertex->post != NULL && vertex->post->owner == owner;
        struct cycle *cycle =
            is_whole && is_ours && must_give_way(&graph, vertex) ? array_push(cycles, sizeof *cycle) : NULL;
        if (cycle != NULL)
            describe(&graph, cycle);
    }
    array_release(&graph.vertices);
    array_release(&graph.edges);
    array_release(&graph.posted);
}
