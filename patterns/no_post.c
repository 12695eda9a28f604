/* no_post.c - post.h in a build without libcurl. */
#include "patterns/post.h"
#include "tm/base/error.h"

#define NO_CURL "this build cannot make HTTP calls; install libcurl and build Troth again"

troth_result post_check_url(const char *url, troth_error *err)
{
    (void)url;
    return error_set(err, TROTH_EUSAGE, NO_CURL);
}

troth_result post_check_content_type(const char *type, troth_error *err)
{
    (void)type;
    return error_set(err, TROTH_EUSAGE, NO_CURL);
}

struct poster *poster_create(void)
{
    return NULL;
}

void poster_destroy(struct poster *poster)
{
    (void)poster;
}

enum post_outcome poster_send(struct poster *poster, const struct post *post, struct buffer *reply,
                              struct fault *why)
{
    (void)poster, (void)post, (void)reply;
    fault_set(why, FAULT_PERMANENT, NO_CURL);
    return POST_FAILED;
}
