/* Any configuration or URL is accepted, or refused in one printable line. Nothing here connects. */
#include "drivers/mysql/address.h"
#include "tests/fuzz/fuzz.h"
#include "tm/base/txid.h"
#include "tm/config/config.h"
#include "xa/url.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define HEAD "[troth]\nname = shop\ndecisions = /d\n[resource r]\n"

static void check_message(const char *message)
{
    assert(message[0] != '\0');
    for (; *message != '\0'; message++)
        assert((unsigned char)*message >= ' ');
}

static void check_url(const char *url)
{
    struct address address = {0};
    struct fault fault;
    if (!address_parse(&address, url, &fault))
        check_message(fault.text);
    address_release(&address);
}

static void check_any_password_survives(const char *password)
{
    struct buffer url = {0};
    struct address address = {0};
    struct fault fault;
    buffer_add_text(&url, "mysql://user:x");
    url_escape(&url, password);
    buffer_add_text(&url, "@localhost/db");
    assert(address_parse(&address, url.data, &fault));
    assert(strcmp(address.parts[PART_PASSWORD] + 1, password) == 0);
    address_release(&address);
    buffer_release(&url);
}

static void check_file(const char *head, const uint8_t *data, size_t size)
{
    char path[32];
    int fd = memfd_create("troth.ini", 0);
    assert(write(fd, head, strlen(head)) >= 0 && write(fd, data, size) == (ssize_t)size);
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);

    troth_config *config = NULL;
    troth_error err;
    if (troth_config_load(path, &config, &err) == TROTH_OK) {
        assert(name_is_valid(config->name) && config->resource_count > 0);
        for (size_t i = 0; i < config->resource_count; i++) {
            if (config->resources[i].url != NULL)
                check_url(config->resources[i].url);
        }
        troth_config_free(config_copy(config));
    } else {
        assert(config == NULL && err.code == TROTH_ECONFIG);
        check_message(err.message);
    }
    troth_config_free(config);
    close(fd);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    /* ${NAME} must not bring the real environment into a saved input or a report. */
    if (getenv("FUZZ") == NULL) {
        clearenv();
        setenv("FUZZ", "p@ss:/?#%w", 1);
    }
    check_file("", data, size);
    check_file(HEAD "url = mysql://", data, size);
    char *text = input_as_text(data, size);
    check_url(text);
    check_any_password_survives(text);
    free(text);
    return 0;
}
