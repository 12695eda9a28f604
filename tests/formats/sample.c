/* sample.c - saving and loading samples, with the servers' own tools and none of Troth's code. */
#include "tests/formats/formats.h"

#define SQL "'" SOURCE_DIRECTORY "/scripts/sandbox' sql "

const char *release_directory;

bool release_is_1_0(void)
{
    return strcmp(strrchr(release_directory, '/'), "/1.0") == 0;
}

static void drop_tables(void)
{
    EACH_SERVER (server) {
        server_reset(server);
        server_run(server, "DROP TABLE IF EXISTS effects");
    }
    bank_drop_store_tables();
}

int sample_set_up(void **state)
{
    int status = bank_set_up(state);
    drop_tables();
    return status;
}

int sample_tear_down(void **state)
{
    int status = bank_tear_down(state);
    drop_tables();
    return status;
}

static void note_on(struct bank *bank, const char *listing, const char *line)
{
    bank_run(bank, text("touch seen && %s | grep -vxFf seen | while read -r xid; do"
                        " echo \"$xid\" >>seen; echo \"%s\" >>branches; done",
                        listing, line));
}

void sample_note_branches(struct bank *bank, int account, const char *more_sql_for_billing)
{
    note_on(bank, SQL "orders 'SELECT quote_literal(gid) FROM pg_prepared_xacts'",
            text("orders BEGIN; UPDATE accounts SET balance = balance - 10 WHERE id = %d;"
                 " PREPARE TRANSACTION $xid",
                 account));
    note_on(bank, SQL "billing \"XA RECOVER FORMAT = 'SQL'\" | cut -f4",
            text("billing XA START $xid; %sUPDATE accounts SET balance = balance + 10 WHERE id = %d;"
                 " XA END $xid; XA PREPARE $xid",
                 more_sql_for_billing, account));
}

void sample_save(struct bank *bank, const char *name, const char *files)
{
    /* A dump's settings are left out, since they differ between versions of the server. */
    bank_run(bank, text("%s --no-owner --no-acl --rows-per-insert 10000 '%s' >dump &&"
                        " grep -vE '^(--|SET |SELECT pg_catalog.set_config|\\\\|$)' dump >orders.sql",
                        server_pg_dump(), server_url(ORDERS)));
    bank_run(bank,
             text("mariadb-dump --no-defaults -h 127.0.0.1 -P %d -u troth -p%s --compact --hex-blob"
                  " --skip-lock-tables --skip-triggers billing >dump && grep -v '^/\\*' dump >billing.sql",
                  server_port(BILLING), sandbox_password()));
    const char *sample = text("'%s/%s'", release_directory, name);
    bank_run(bank, text("mkdir -p %s && cp -r orders.sql billing.sql %s %s && chmod -R a+rX %s", sample,
                        files, sample, sample));
}

void sample_load(struct bank *bank, const char *name)
{
    bank_run(bank, text("cp -r '%s/%s'/* . && chmod -R u+w . && gunzip -r .", release_directory, name));
    EACH_SERVER (server) {
        server_run(server, "DROP TABLE accounts");
        sandbox_run("sql %s <'%s/%s.sql'", server_name(server), bank->directory, server_name(server));
    }
}

void sample_prepare_branches(struct bank *bank)
{
    bank_run(bank, "while read -r server sql; do " SQL "$server \"$sql\" || exit; done <branches");
}

const char *sample_line(struct bank *bank, const char *file)
{
    bank_run(bank, text("head -n 1 %s", file));
    return text("%.*s", (int)strcspn(bank->shell.output, "\n"), bank->shell.output);
}

void patterns_create(struct bank *bank)
{
    bank_open(bank);
    assert_ok(troth_patterns_init(troth_tm_config(bank->tm), &bank->err));
    EACH_SERVER (server) {
        server_run(server, "CREATE TABLE effects (what varchar(64) NOT NULL)");
        server_run(server, text("UPDATE troth_horizons SET keep_days = %d", CENTURY_DAYS));
    }
}

/* A release that changes a table upgrades it in `troth init`. */
void patterns_load(struct bank *bank, const char *name)
{
    sample_load(bank, name);
    assert_troth(bank, "init", 0, "");
    bank_open(bank);
}

troth_answer take_effect(troth_session *session, enum server server, const char *what)
{
    return session_run(session, server, text("INSERT INTO effects VALUES ('%s')", what)) ? TROTH_DONE
                                                                                         : TROTH_AGAIN;
}

void assert_effects(enum server server, const char *effects)
{
    assert_string_equal(
        sandbox_run("sql %s 'SELECT what FROM effects' | LC_ALL=C sort | xargs", server_name(server)),
        effects);
}

void make_newer(enum server server, const char *group)
{
    server_run(server, text("UPDATE troth_formats SET version = " NEWER_VERSION " WHERE name = '%s'", group));
}
