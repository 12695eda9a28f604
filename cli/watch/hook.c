#include "cli/watch/hook.h"
#include "cli/service.h"
#include "cli/topics.h"
#include "cli/watch/child.h"
#include "xa/base/os.h"

struct news {
    json_t *known; /* What the hook will know after this report. */
    json_t *told;  /* What to add to that if the command succeeds. */
    struct buffer reasons;
    struct buffer summary;
};

/* While there is a problem, an item that the report lacks may only be out of sight. */
static bool may_be_partial(const json_t *report)
{
    return json_count(report, "problems") > 0;
}

/*
 * Items past a list's cap are known only by their number, which is remembered under the empty identity.
 * Returns by how many it has grown.
 */
static size_t note_unlisted(const struct topic *topic, const json_t *report, const json_t *before,
                            json_t *known, json_t *told)
{
    size_t count = topic_count(topic, report) - json_count(report, topic->name);
    size_t earlier = (size_t)json_number(before, "");
    size_t kept = may_be_partial(report) ? earlier : LESSER(count, earlier);
    json_object_set_new(known, "", json_integer((json_int_t)kept));
    if (count <= earlier)
        return 0;
    json_object_set_new(told, "", json_integer((json_int_t)count));
    return count - earlier;
}

static void gather(struct news *news, const struct hook *hook, const struct topic *topic,
                   const json_t *report)
{
    json_t *before = json_object_get(hook->known, topic->name);
    /* Keep what is out of sight, so that it is not news when it is back. Problems are never out of sight. */
    bool keeps = before != NULL && may_be_partial(report) && topic != topic_named("problem");
    json_t *known = keeps ? json_copy(before) : json_object();
    json_t *told = json_object();
    int64_t now_ms = os_now_ms();
    int64_t patience_ms = topic->urgency == URGENCY_IF_IT_LASTS ? hook->patience_ms : 0;
    const json_t *item;
    for (size_t index = 0; (item = topic_next(topic, report, &index)) != NULL;) {
        if (topic->urgency == URGENCY_IF_OLD && json_number(item, "age_s") * 1000 < hook->patience_ms)
            continue;
        const char *identity = item_identity(item);
        json_t *since = json_object_get(before, identity);
        int64_t since_ms = since == NULL ? now_ms : json_integer_value(since);
        json_object_set_new(known, identity, json_is_true(since) ? json_true() : json_integer(since_ms));
        if (!json_is_true(since) && now_ms - since_ms >= patience_ms)
            json_object_set_new(told, identity, json_true());
    }
    size_t listed = json_object_size(told);
    size_t unlisted = topic->total != NULL ? note_unlisted(topic, report, before, known, told) : 0;
    /* An inbox stands for messages that the total counts too. */
    size_t new_count = topic->having != NULL ? GREATER(listed, unlisted) : listed + unlisted;
    if (new_count > 0) {
        bool first = news->reasons.size == 0;
        buffer_printf(&news->reasons, "%s%s", first ? "" : " ", topic->name);
        buffer_printf(&news->summary, "%s%s: %zu new", first ? "" : "; ", topic->title, new_count);
    }
    json_object_set_new(news->known, topic->name, known);
    json_object_set_new(news->told, topic->name, told);
}

static bool tell(const struct hook *hook, const struct news *news, const json_t *report)
{
    struct fault fault;
    struct child child = {hook->command, news->reasons.data, news->summary.data, report, hook->timeout_ms};
    bool told = child_run(&child, &fault);
    if (told)
        log_line(TROTH_LOG_INFO, "ran the hook for: %s", news->summary.data);
    else if (!service_stopping)
        log_line(TROTH_LOG_ERROR, "the hook failed and will be run again: %s", fault.text);
    return told;
}

void hook_consider(struct hook *hook, const json_t *report)
{
    struct news news = {.known = json_object(), .told = json_object()};
    for (const struct topic *topic = topics; topic->name != NULL; topic++) {
        if (topic->urgency != URGENCY_NONE)
            gather(&news, hook, topic, report);
    }
    bool has_news = news.reasons.size > 0 && !news.reasons.failed && !news.summary.failed;
    if (has_news && tell(hook, &news, report)) {
        for (const struct topic *topic = topics; topic->name != NULL; topic++)
            json_object_update(json_object_get(news.known, topic->name),
                               json_object_get(news.told, topic->name));
    }
    json_decref(hook->known);
    hook->known = news.known;
    json_decref(news.told);
    buffer_release(&news.reasons);
    buffer_release(&news.summary);
}
