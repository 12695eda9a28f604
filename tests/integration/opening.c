#include "tests/integration/opening.h"

#include <stdlib.h>

static char home[SCRATCH_PATH_SIZE];

int home_set_up(void **state)
{
    (void)state;
    scratch_create(home);
    return setenv("HOME", home, 1);
}

int home_tear_down(void **state)
{
    (void)state;
    scratch_remove(home);
    return 0;
}

const char *home_path(const char *name)
{
    return text("%s/%s", home, name);
}

const char *url_of(enum server server, const char *credentials, const char *host, const char *tail)
{
    return text("%s://%s%s%s:%d/%s", server == ORDERS ? "postgresql" : "mysql", credentials,
                *credentials ? "@" : "", host, server_port(server), tail);
}

const char *url_with(enum server server, const char *host, const char *query)
{
    return url_of(server, text("troth:%s", sandbox_password()), host,
                  text("%s?%s", server_name(server), query));
}

troth_result open_url(struct bank *bank, enum server server, const char *url)
{
    bank_close(bank);
    bank_configure(bank, "", text("[resource %s]\nurl = %s\n", server_name(server), url));
    troth_result result = troth_open(NULL, &bank->tm, &bank->err);
    return result == TROTH_OK ? troth_session_open(bank->tm, &bank->session, &bank->err) : result;
}

void assert_connects(struct bank *bank, enum server server, const char *url)
{
    if (open_url(bank, server, url) != TROTH_OK)
        fail_msg("%s: %s", url, bank->err.message);
    long long before = bank_balance(server, 1);
    assert_result(troth_begin(bank->session, NULL, &bank->err), TROTH_OK, &bank->err);
    session_run(bank->session, server, "UPDATE accounts SET balance = balance + 1 WHERE id = 1");
    assert_result(troth_commit(bank->session, &bank->err), TROTH_OK, &bank->err);
    assert_int_equal(bank_balance(server, 1), before + 1);
}

void assert_no_password(const char *message)
{
    if (strstr(message, SECRET) != NULL || strstr(message, sandbox_password()) != NULL)
        fail_msg("a password is in: %s", message);
}

void assert_open_fails(struct bank *bank, enum server server, const char *url, troth_result expected,
                       const char *part)
{
    troth_result result = open_url(bank, server, url);
    if (result != expected)
        fail_msg("%s gave %d, not %d: %s", url, result, expected,
                 result == TROTH_OK ? "" : bank->err.message);
    assert_contains(bank->err.message, server_name(server));
    assert_contains(bank->err.message, part);
    assert_no_password(bank->err.message);
}
