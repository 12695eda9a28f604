#include "tm/store/history.h"

#include "xa/base/macros.h"

/* The index of the first span that ends at `sequence` or later. */
static size_t position_of(const struct history *history, uint64_t sequence)
{
    const struct span *spans = history->spans.items;
    size_t low = 0;
    size_t high = history->spans.count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (spans[middle].last < sequence)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

const struct span *history_find(const struct history *history, uint64_t sequence)
{
    if (history == NULL)
        return NULL;
    const struct span *spans = history->spans.items;
    size_t position = position_of(history, sequence);
    return position < history->spans.count && spans[position].first <= sequence ? &spans[position] : NULL;
}

static void merge_old_spans(struct history *history, bool across_gaps)
{
    struct span *spans = history->spans.items;
    size_t count = history->spans.count;
    size_t kept = LESSER(count, 1);
    for (size_t i = 1; i < count; i++) {
        struct span *previous = &spans[kept - 1];
        if (i + SPANS_KEPT < count && (across_gaps || previous->last + 1 == spans[i].first))
            *previous = (struct span){previous->first, spans[i].last, SPAN_MERGED};
        else
            spans[kept++] = spans[i];
    }
    history->spans.count = kept;
}

static void join_with_next(struct history *history, size_t position)
{
    struct span *span = (struct span *)history->spans.items + position;
    if (position + 1 == history->spans.count || span[0].last + 1 != span[1].first ||
        span[0].kind != span[1].kind)
        return;
    span[0].last = span[1].last;
    array_remove(&history->spans, &span[1], sizeof *span);
}

bool history_add(struct history *history, uint64_t sequence, enum span_kind kind)
{
    if (history_find(history, sequence) != NULL)
        return true;
    size_t position = position_of(history, sequence);
    struct span *added = array_insert(&history->spans, position, sizeof *added);
    if (added == NULL)
        return false;
    *added = (struct span){sequence, sequence, kind};
    join_with_next(history, position);
    if (position > 0)
        join_with_next(history, position - 1);
    if (kind != SPAN_COMMITTED) /* Nothing else makes spans of different kinds touch. */
        merge_old_spans(history, false);
    return true;
}

void history_seal(struct history *history)
{
    merge_old_spans(history, true);
}
