#include "patterns/saga/request.h"

#include "tm/base/error.h"

#include <strings.h>

/* A second copy of one of these would change where the request ends, or what it means to the barrier. */
static bool is_reserved(const char *name)
{
    static const char *const names[] = {"Connection",      "Content-Length",    "Content-Type", "Expect",
                                        "Idempotency-Key", "Transfer-Encoding", "Upgrade"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (strcasecmp(name, names[i]) == 0)
            return true;
    }
    return strncasecmp(name, "Troth-", strlen("Troth-")) == 0;
}

static bool is_header_value(const char *value)
{
    for (const unsigned char *at = (const unsigned char *)value; *at != '\0'; at++) {
        if ((*at < ' ' && *at != '\t') || *at == '\x7f')
            return false;
    }
    return strlen(value) <= TROTH_MAX_HEADER_BYTES;
}

/* A malformed name is not shown, because it may be a whole header with its secret. */
static bool set_header(troth_request *request, const char *name, const char *value)
{
    if (name == NULL || !post_is_token(name))
        return fault_set(&request->why, FAULT_PERMANENT,
                         "a header's name is malformed; use letters, digits and -");
    if (is_reserved(name))
        return fault_set(&request->why, FAULT_PERMANENT, "header %s is Troth's to set; leave it out", name);
    if (value == NULL || !is_header_value(value))
        return fault_set(&request->why, FAULT_PERMANENT,
                         "header %s needs a value of at most %d bytes, with no line break or other control "
                         "character",
                         name, TROTH_MAX_HEADER_BYTES);
    size_t index = 0;
    while (index < request->header_count && strcasecmp(request->headers[index].name.data, name) != 0)
        index++;
    if (index == TROTH_MAX_HEADERS)
        return fault_set(&request->why, FAULT_PERMANENT, "a request may have at most %d headers of its own",
                         TROTH_MAX_HEADERS);
    struct request_header *header = &request->headers[index];
    request->header_count = GREATER(request->header_count, index + 1);
    buffer_clear(&header->name);
    buffer_clear(&header->value);
    buffer_add_text(&header->name, name);
    buffer_add_text(&header->value, value + strspn(value, " \t"));
    return !(header->name.failed || header->value.failed) || fault_no_memory(&request->why);
}

void troth_request_set_header(troth_request *request, const char *name, const char *value)
{
    request->failed = request->failed || !set_header(request, name, value);
}

static bool set_body(troth_request *request, const void *bytes, size_t size)
{
    if (size > TROTH_MAX_BODY || (bytes == NULL && size > 0))
        return fault_set(&request->why, FAULT_PERMANENT,
                         "a body must be at most %d bytes, and not NULL unless it is empty", TROTH_MAX_BODY);
    request->has_body = true;
    buffer_clear(&request->body);
    buffer_add(&request->body, bytes, size);
    return !request->body.failed || fault_no_memory(&request->why);
}

void troth_request_set_body(troth_request *request, const void *bytes, size_t size)
{
    request->failed = request->failed || !set_body(request, bytes, size);
}

void request_init(troth_request *request, const troth_http_options *options)
{
    *request = (troth_request){0};
    for (size_t i = 0; i < options->header_count; i++)
        troth_request_set_header(request, options->headers[i].name, options->headers[i].value);
    if (options->body != NULL)
        troth_request_set_body(request, options->body, strlen(options->body));
}

void request_release(troth_request *request)
{
    for (size_t i = 0; i < request->header_count; i++) {
        buffer_release(&request->headers[i].name);
        buffer_release(&request->headers[i].value);
    }
    buffer_release(&request->body);
}

static troth_result check_statuses(const troth_http_options *options, troth_error *err)
{
    enum { LOWEST_STATUS = 200, HIGHEST_STATUS = 599 };
    const int *lists[] = {options->refusing, options->done};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        for (const int *status = lists[i]; status != NULL && *status != 0; status++) {
            if (*status < LOWEST_STATUS || *status > HIGHEST_STATUS)
                return error_set(err, TROTH_EUSAGE, "list statuses from %d to %d, and end each list with 0",
                                 LOWEST_STATUS, HIGHEST_STATUS);
            if (post_lists(options->refusing, *status) && post_lists(options->done, *status))
                return error_set(err, TROTH_EUSAGE, "status %d is both refusing and done; choose one",
                                 *status);
        }
    }
    return TROTH_OK;
}

troth_result request_check_options(const troth_http_options *options, troth_error *err)
{
    if (options == NULL)
        return TROTH_OK;
    if (options->version != 0 || (options->headers == NULL) != (options->header_count == 0))
        return error_set(err, TROTH_EUSAGE,
                         "HTTP options need `version` 0, and both headers and header_count or neither");
    if (options->content_type != NULL && post_check_content_type(options->content_type, err) != TROTH_OK)
        return TROTH_EUSAGE;
    troth_request request;
    request_init(&request, options);
    request_release(&request);
    return request.failed ? error_set(err, TROTH_EUSAGE, "%s", request.why.text)
                          : check_statuses(options, err);
}
