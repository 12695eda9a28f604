/* The etcd registry against real clusters: a plain one, and one with TLS and then authentication. */
#include "tests/etcd/cluster.h"
#include "tests/etcd/relay.h"
#include "tests/support/child.h"
#include "tests/support/loopback.h"
#include "tests/support/sandbox.h"
#include "tests/support/testing.h"
#include "tm/store/shared/registry.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

extern const struct registry_module troth_etcd_module;

enum { AMPLE_MS = 20000, OWNER = 0x71, OTHER = 0x72, BODY_SIZE = 256 };

#define KEY(kind, owner, serial) ((struct entry_key){ENTRY_##kind, owner, serial})
#define PUT(kind, owner, serial) ((struct change){.action = CHANGE_PUT, .key = KEY(kind, owner, serial)})
#define TAKE(kind, owner, serial) ((struct change){.action = CHANGE_TAKE, .key = KEY(kind, owner, serial)})
#define WRITE(registry, lessee, ...)                                      \
    write_changes(registry, lessee, (const struct change[]){__VA_ARGS__}, \
                  sizeof(const struct change[]){__VA_ARGS__} / sizeof(struct change))
#define assert_ok(registry, condition)                              \
    do {                                                            \
        if (!(condition))                                           \
            fail_msg("%s: %s", #condition, (registry)->fault.text); \
    } while (0)

static char prefix[64];
static char url[1024];
static char every_byte[BODY_SIZE];
static struct registry *registry; /* Set up afresh for each test. */
static int64_t allowed_ms;

static struct registry *timed(struct registry *which)
{
    which->deadline_ms = test_now_ms() + allowed_ms;
    return which;
}

static struct registry *create(const char *at)
{
    struct fault fault;
    struct registry *created = troth_etcd_module.create(at, &fault);
    if (created == NULL)
        fail_msg("%s", fault.text);
    return timed(created);
}

static void destroy(struct registry *which)
{
    which->ops->destroy(which);
}

static enum write_result write_changes(struct registry *to, uint64_t lessee, const struct change *changes,
                                       size_t count)
{
    return to->ops->write(timed(to), &(struct write){lessee, changes, count, every_byte});
}

struct seen {
    size_t count;
    struct entry_key last;
    char body[BODY_SIZE];
    size_t size;
    struct registry *meddler; /* Erases every decision once the read has begun. */
};

static bool see(void *context, struct entry_key key, const char *body, size_t size)
{
    struct seen *seen = context;
    struct change erase = {CHANGE_ERASE, KEY(DECISION, OWNER, 0), .last_serial = LAST_SERIAL};
    if (seen->count++ == 0 && seen->meddler != NULL)
        assert_ok(seen->meddler, WRITE(seen->meddler, 0, erase) == WRITE_DURABLE);
    seen->last = key;
    seen->size = size;
    memcpy(seen->body, body, size);
    return true;
}

static struct seen look(const struct entry_key *only)
{
    struct seen seen = {0};
    assert_ok(registry, registry->ops->read(timed(registry), only, READ_DURABLE, see, &seen));
    return seen;
}

static struct member member_of(struct registry *caller, uint64_t owner)
{
    struct array members = {0};
    struct member found = {0};
    assert_ok(caller, caller->ops->heartbeat(timed(caller), WHOLE_RING, &members));
    ARRAY_EACH (struct member, member, &members) {
        if (member->owner == owner)
            found = *member;
    }
    array_release(&members);
    return found;
}

static uint64_t identity_at(const char *at)
{
    uint64_t identity = 0;
    struct registry *other = create(at);
    assert_ok(other, other->ops->locate(other, &identity));
    destroy(other);
    return identity;
}

static const char *refusal_at(const char *at, enum fault_kind kind)
{
    uint64_t identity = 0;
    struct registry *other = create(at);
    assert_false(other->ops->locate(other, &identity));
    const char *message = text("%s", other->fault.text);
    if (other->fault.kind != kind)
        fail_msg("the wrong kind of fault: %s", message);
    destroy(other);
    return message;
}

static int port_of(int member)
{
    const char *at = strchr(url, '/');
    for (int i = 0; i < member; i++)
        at = strchr(at, ':') + 1;
    return (int)strtol(at, NULL, 10);
}

static const char *url_with_first(int port)
{
    return text("etcd://127.0.0.1:%d,%s", port, url + strlen("etcd://"));
}

static const char *certificate(const char *name)
{
    return text("%s/etcd/tls/%s", getenv("TROTH_SANDBOX"), name);
}

static const char *etcdctl(const char *arguments)
{
    struct shell shell;
    const char *how = strchr(url, '?') == NULL
                          ? "--endpoints http"
                          : text("--cacert '%s' --cert '%s' --key '%s' --endpoints https",
                                 certificate("ca.pem"), certificate("client.pem"), certificate("client.key"));
    if (shell_run(&shell,
                  "no_proxy='*' etcdctl --dial-timeout 20s --command-timeout 20s %s://127.0.0.1:%d %s", how,
                  port_of(1), arguments) != 0)
        fail_msg("%s", shell.output);
    return text("%s", shell.output);
}

/* A process that joins as `owner` and then does nothing. Its own child outlives it by a few seconds. */
static pid_t start_present_owner(const char *at, uint64_t owner)
{
    int ready[2];
    assert_int_equal(pipe(ready), 0);
    pid_t pid = child_fork();
    if (pid == 0) {
        struct registry *own = create(at);
        own->present_owner = owner;
        bool joined = WRITE(own, 0, PUT(MEMBER, owner, 0), PUT(LEASE, owner, 0)) == WRITE_DURABLE;
        if (fork() == 0 && write(ready[1], &joined, 1) == 1)
            sleep(PRESENCE_S);
        else
            pause();
        _exit(0);
    }
    bool joined = false;
    close(ready[1]);
    assert_int_equal(read(ready[0], &joined, 1), 1);
    close(ready[0]);
    assert_true(joined);
    return pid;
}

static int open_registry(void **state)
{
    (void)state;
    static int count;
    allowed_ms = AMPLE_MS;
    snprintf(prefix, sizeof prefix, "test-%d-%d", (int)getpid(), ++count);
    snprintf(url, sizeof url, "%s", cluster_url(prefix));
    registry = create(url);
    assert_ok(registry, registry->ops->set_up(registry));
    return 0;
}

static int close_registry(void **state)
{
    (void)state;
    destroy(registry);
    return 0;
}

static int close_registry_and_heal(void **state)
{
    cluster_up();
    return close_registry(state);
}

static void test_a_bad_url_is_refused_without_being_quoted(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"http://u:secret@127.0.0.1", "another scheme"},
        {"etcd://", "host or port"},
        {"etcd://u:secret@127.0.0.1,", "host or port"},
        {"etcd://u:secret", "host or port"},
        {"etcd://127.0.0.1:0", "host or port"},
        {"etcd://127.0.0.1:65536", "host or port"},
        {"etcd://127.0.0.1:", "host or port"},
        {"etcd://::1", "host or port"},
        {"etcd://[::1", "host or port"},
        {"etcd://local host", "host or port"},
        {"etcd://127.0.0.1?password_file=/secret", "needs a user"},
        {"etcd://:secret@127.0.0.1", "needs a user"},
        {"etcd://127.0.0.1#a", "host or port"},
        {"etcd://a,b,c,d,e,f,g,h,i,j,k,l,m,n,o,p,q", "more than 16 hosts"},
        {"etcd://u:secret%00@127.0.0.1", "%00"},
        {"etcd://u:secret%FF@127.0.0.1", "UTF-8"},
        {"etcd://127.0.0.1/a%00", "%00"},
        {"etcd://127.0.0.1?cacert=a", "only etcds://"},
        {"etcd://127.0.0.1?compact=secret", "neither true nor false"},
        {"etcd://127.0.0.1?compact", "neither true nor false"},
        {"etcds://127.0.0.1?password=secret", "only cacert"},
        {"etcds://127.0.0.1?cacert=", "names no file"},
        {"etcds://127.0.0.1?cacert=a&cacert=b", "repeats"},
        {"etcds://127.0.0.1?cert=a", "both cert and key"},
    };
    struct fault fault;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        if (troth_etcd_module.create(cases[i][0], &fault) != NULL)
            fail_msg("accepted: %s", cases[i][0]);
        assert_contains(fault.text, cases[i][1]);
        assert_null(strstr(fault.text, "secret"));
    }
    assert_null(troth_etcd_module.create(text("etcd://127.0.0.1/%0200d", 0), &fault));
    assert_contains(fault.text, "more than 200");
    destroy(create("ETCDS://u:p@ss/word@[::1],[::1]:2380,localhost/a/b%20c/?cacert=a%26b"));
}

static void test_a_place_stays_until_the_registry_is_created_again(void **state)
{
    (void)state;
    uint64_t identity = identity_at(url);
    assert_ok(registry, registry->ops->set_up(timed(registry)));
    assert_int_equal(identity_at(text("etcd://127.0.0.1:%d/%%74%s/", port_of(3), prefix + 1)), identity);

    etcdctl(text("del --prefix /%s/", prefix));
    assert_contains(refusal_at(url, FAULT_PERMANENT), "run `troth init`");
    assert_ok(registry, registry->ops->set_up(timed(registry)));
    assert_int_not_equal(identity_at(url), identity);
}

static void test_a_newer_format_is_refused(void **state)
{
    (void)state;
    etcdctl(text("put /%s/V/%016d/%016d '%d 0'", prefix, 0, 0, REGISTRY_FORMAT + 1));
    assert_contains(refusal_at(url, FAULT_PERMANENT), "upgrade Troth");
    assert_false(registry->ops->set_up(timed(registry)));
}

static void test_bodies_and_keys_come_back_as_they_were_written(void **state)
{
    (void)state;
    static const size_t sizes[] = {0, 1, 2, 3, BODY_SIZE};
    struct entry_key key = KEY(MOVE, UINT64_MAX, LAST_SERIAL);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct change put = {CHANGE_PUT, key, .body_at = BODY_SIZE - sizes[i], .body_size = sizes[i]};
        assert_int_equal(WRITE(registry, 0, put), WRITE_DURABLE);
        struct seen seen = look(NULL);
        assert_int_equal(seen.count, 1);
        assert_true(seen.last.kind == key.kind && seen.last.owner == key.owner &&
                    seen.last.serial == key.serial);
        assert_int_equal(seen.size, sizes[i]);
        assert_memory_equal(seen.body, every_byte + put.body_at, sizes[i]);
    }
    assert_int_equal(look(&KEY(MOVE, UINT64_MAX, 1)).count, 0);
    assert_contains(etcdctl(text("get --keys-only --prefix /%s/M", prefix)),
                    "/M/ffffffffffffffff/7fffffffffffffff\n");
}

static void test_a_registry_does_not_see_one_within_its_prefix(void **state)
{
    (void)state;
    struct registry *inner = create(text("%s/D", url));
    assert_int_equal(WRITE(inner, 0, PUT(DECISION, OWNER, 1)), WRITE_DURABLE);
    assert_int_equal(look(NULL).count, 0);
    destroy(inner);
}

static void test_a_write_needs_its_lease_and_all_that_it_takes(void **state)
{
    (void)state;
    assert_int_equal(WRITE(registry, OWNER, PUT(DECISION, OWNER, 1), TAKE(INVITATION, OWNER, 1)),
                     WRITE_NO_LEASE);
    assert_int_equal(WRITE(registry, 0, PUT(LEASE, OWNER, 0), PUT(INVITATION, OWNER, 1)), WRITE_DURABLE);
    assert_int_equal(WRITE(registry, OWNER, TAKE(INVITATION, OWNER, 1), TAKE(INVITATION, OWNER, 2)),
                     WRITE_NOTHING_TO_TAKE);
    assert_int_equal(WRITE(registry, 0, PUT(DECISION, OWNER, 1), TAKE(VOTE, OWNER, 1)),
                     WRITE_NOTHING_TO_TAKE);
    assert_int_equal(look(&KEY(DECISION, OWNER, 1)).count, 0);

    assert_int_equal(WRITE(registry, OWNER, PUT(DECISION, OWNER, 1), TAKE(INVITATION, OWNER, 1)),
                     WRITE_DURABLE);
    assert_int_equal(look(&KEY(INVITATION, OWNER, 1)).count, 0);
    assert_int_equal(write_changes(registry, OWNER, NULL, 0), WRITE_DURABLE);
    assert_int_equal(WRITE(registry, 0, TAKE(LEASE, OWNER, 0)), WRITE_DURABLE);
    assert_int_equal(WRITE(registry, OWNER, PUT(DECISION, OWNER, 2)), WRITE_NO_LEASE);
    assert_int_equal(look(NULL).count, 1);
}

static void test_replace_and_erase_touch_only_what_is_there(void **state)
{
    (void)state;
    struct change changes[MOST_CHANGES];
    for (uint64_t i = 0; i < MOST_CHANGES; i++)
        changes[i] = (struct change){CHANGE_REPLACE, KEY(DECISION, OWNER, i), .body_size = 5};
    assert_int_equal(WRITE(registry, 0, PUT(LEASE, OWNER, 0), PUT(DECISION, OWNER, 8),
                           PUT(DECISION, OWNER, 9), PUT(DECISION, OWNER, 16), PUT(DECISION, OWNER, 17),
                           PUT(DECISION, OTHER, 9)),
                     WRITE_DURABLE);
    assert_ok(registry, write_changes(registry, OWNER, changes, MOST_CHANGES) == WRITE_DURABLE);
    assert_int_equal(look(NULL).count, 6);
    assert_int_equal(look(&KEY(DECISION, OWNER, 9)).size, 5);

    struct change erase = {CHANGE_ERASE, KEY(DECISION, OWNER, 9), .last_serial = 16};
    assert_int_equal(WRITE(registry, OWNER, erase), WRITE_DURABLE);
    assert_int_equal(look(NULL).count, 4);
    assert_int_equal(look(&KEY(DECISION, OWNER, 8)).count + look(&KEY(DECISION, OWNER, 17)).count, 2);
}

static void test_every_page_of_a_read_shows_the_same_moment(void **state)
{
    (void)state;
    enum { TOTAL = 2100 };
    struct change changes[MOST_CHANGES];
    for (uint64_t serial = 0; serial < TOTAL;) {
        for (size_t i = 0; i < MOST_CHANGES; i++)
            changes[i] = PUT(DECISION, OWNER, ++serial);
        assert_ok(registry, write_changes(registry, 0, changes, MOST_CHANGES) == WRITE_DURABLE);
    }
    struct seen seen = {.meddler = create(url)};
    assert_ok(registry, registry->ops->read(timed(registry), NULL, READ_GLANCE, see, &seen));
    assert_int_equal(seen.count, TOTAL);
    assert_int_equal(seen.last.serial, TOTAL);
    assert_int_equal(look(NULL).count, 0);
    destroy(seen.meddler);
}

static void test_presence_follows_the_present_owner(void **state)
{
    (void)state;
    struct registry *own = create(url);
    own->present_owner = OWNER;
    assert_int_equal(WRITE(own, 0, PUT(MEMBER, OWNER, 0), PUT(LEASE, OWNER, 0), PUT(MEMBER, OTHER, 0)),
                     WRITE_DURABLE);
    assert_true(member_of(registry, OWNER).present && member_of(registry, OWNER).leased);
    assert_int_equal(member_of(registry, OTHER).owner, OTHER);
    assert_false(member_of(registry, OTHER).present || member_of(registry, OTHER).leased);
    assert_int_equal(look(NULL).count, 3);

    own->present_owner = OTHER;
    assert_true(member_of(own, OTHER).present);
    assert_eventually(!member_of(registry, OWNER).present, 2000);
    destroy(own);
    assert_eventually(!member_of(registry, OTHER).present, 2000);
}

static void test_a_full_write_of_revocations_takes_the_presences_too(void **state)
{
    struct change erasures[MOST_CHANGES];
    (void)state;
    pid_t pid = start_present_owner(url, OWNER);
    for (uint64_t i = 0; i < MOST_CHANGES; i++)
        erasures[i] = (struct change){.action = CHANGE_ERASE, .key = KEY(LEASE, OWNER - i, 0)};

    assert_int_equal(write_changes(registry, 0, erasures, MOST_CHANGES), WRITE_DURABLE);

    struct member member = member_of(registry, OWNER);
    child_kill(pid);
    assert_int_equal(member.owner, OWNER);
    assert_false(member.leased || member.present);
}

static void test_a_killed_process_is_absent_at_once_though_its_child_lives(void **state)
{
    (void)state;
    pid_t pid = start_present_owner(url, OWNER);
    assert_true(member_of(registry, OWNER).present);
    child_kill(pid);
    assert_eventually(!member_of(registry, OWNER).present, 2000);
    assert_true(member_of(registry, OWNER).leased);
}

static long long revision(void)
{
    return strtoll(etcdctl("get none -w fields | sed -n 's/^\"Revision\" ://p'"), NULL, 10);
}

static void test_a_silent_owner_becomes_absent_and_one_with_a_heartbeat_does_not(void **state)
{
    (void)state;
    struct registry *silent = create(url);
    registry->present_owner = OWNER;
    silent->present_owner = OTHER;
    assert_int_equal(WRITE(registry, 0, PUT(MEMBER, OWNER, 0)), WRITE_DURABLE);
    int64_t started_ms = test_now_ms();
    assert_int_equal(WRITE(silent, 0, PUT(MEMBER, OTHER, 0)), WRITE_DURABLE);
    long long before = revision();

    assert_eventually(!member_of(registry, OTHER).present, AMPLE_MS);
    assert_true(test_now_ms() - started_ms >= PRESENCE_S * INT64_C(1000));
    assert_true(member_of(registry, OWNER).present);
    /* The expiry, and late clean-up after an earlier test, but nothing for hundreds of heartbeats. */
    assert_in_range(revision(), before + 1, before + 4);

    assert_true(member_of(silent, OTHER).present);
    destroy(silent);
}

static void test_a_forked_child_cannot_disturb_its_parent(void **state)
{
    (void)state;
    registry->present_owner = OWNER;
    assert_int_equal(WRITE(registry, 0, PUT(MEMBER, OWNER, 0)), WRITE_DURABLE);
    pid_t pid = child_fork();
    if (pid == 0) {
        bool refused =
            WRITE(registry, 0, PUT(VOTE, OWNER, 1)) == WRITE_FAILED && strstr(registry->fault.text, "fork");
        destroy(registry);
        _exit(refused ? 0 : 1);
    }
    assert_int_equal(child_wait(pid), 0);
    struct registry *other = create(url);
    assert_true(member_of(other, OWNER).present);
    assert_int_equal(look(NULL).count, 1);
    destroy(other);
}

static void test_a_silent_endpoint_is_passed_over_and_one_that_is_gone_fails(void **state)
{
    (void)state;
    int port = 0;
    int listener = loopback_listen(&port);
    struct registry *other = create(url_with_first(port));
    assert_ok(other, WRITE(other, 0, PUT(DECISION, OWNER, 1)) == WRITE_DURABLE);
    assert_true(other->deadline_ms - test_now_ms() > AMPLE_MS / 2);
    destroy(other);

    close(listener);
    other = create(text("etcd://127.0.0.1:%d", port));
    assert_int_equal(WRITE(other, 0, PUT(DECISION, OWNER, 1)), WRITE_FAILED);
    assert_contains(other->fault.text, text("no answer from etcd at http://127.0.0.1:%d", port));
    destroy(other);
}

static void test_a_write_whose_reply_is_lost_is_unknown_and_not_sent_again(void **state)
{
    (void)state;
    int port = 0;
    int listener = loopback_listen(&port);
    pid_t relay = relay_start(listener, port_of(1), "response_delete_range");
    struct registry *other = create(url_with_first(port));
    assert_int_equal(WRITE(other, 0, PUT(INVITATION, OWNER, 1)), WRITE_DURABLE);

    /* A second try would find nothing to take. */
    assert_int_equal(WRITE(other, 0, TAKE(INVITATION, OWNER, 1)), WRITE_UNKNOWN);
    assert_int_equal(look(NULL).count, 0);
    destroy(other);
    child_kill(relay);
    close(listener);
}

static void test_a_proxy_in_the_environment_is_not_used(void **state)
{
    (void)state;
    int port = 0;
    int listener = loopback_listen(&port);
    uint64_t identity = identity_at(url);
    pid_t pid = child_fork();
    if (pid == 0) {
        unsetenv("no_proxy");
        unsetenv("NO_PROXY");
        setenv("http_proxy", text("http://127.0.0.1:%d", port), 1);
        allowed_ms = 5000;
        _exit(identity_at(url) == identity ? 0 : 1);
    }
    assert_int_equal(child_wait(pid), 0);
    close(listener);
}

static void test_a_full_cluster_names_the_fix_and_can_be_read(void **state)
{
    (void)state;
    struct shell shell;
    shell_run(&shell,
              "curl -qsf --noproxy '*' http://127.0.0.1:%d/v3/maintenance/alarm"
              " -d '{\"action\":\"ACTIVATE\",\"alarm\":\"NOSPACE\",\"memberID\":\"1\"}'",
              port_of(1));
    assert_int_equal(shell.status, 0);
    enum write_result result = WRITE(registry, 0, PUT(DECISION, OWNER, 1));
    const char *message = text("%s", registry->fault.text);
    registry->present_owner = OWNER;
    size_t count = look(NULL).count;
    etcdctl("alarm disarm");

    assert_int_equal(result, WRITE_UNKNOWN);
    assert_contains(message, "--auto-compaction-retention");
    assert_int_equal(count, 0);
    assert_ok(registry, WRITE(registry, 0, PUT(DECISION, OWNER, 1)) == WRITE_DURABLE);
}

static void test_work_and_presence_outlive_the_leader(void **state)
{
    (void)state;
    uint64_t identity = identity_at(url);
    int leader = cluster_leader();
    struct registry *own = create(url_with_first(port_of(leader)));
    own->present_owner = OWNER;
    assert_int_equal(WRITE(own, 0, PUT(MEMBER, OWNER, 0), PUT(LEASE, OWNER, 0)), WRITE_DURABLE);
    const char *list_presence = text("get --keys-only --prefix /%s/P/", prefix);
    const char *before = etcdctl(list_presence);

    cluster_kill(leader);
    assert_ok(own, WRITE(own, OWNER, PUT(DECISION, OWNER, 1)) == WRITE_DURABLE);
    assert_true(member_of(registry, OWNER).present);
    assert_int_equal(look(&KEY(DECISION, OWNER, 1)).count, 1);
    assert_int_equal(identity_at(url), identity);

    /* The dead member can no longer notice a kill, so the presence must have moved. */
    cluster_start(leader);
    const char *after = etcdctl(list_presence);
    assert_contains(after, "/P/");
    assert_string_not_equal(after, before);
    destroy(own);
}

static void signal_member(int member, const char *name)
{
    struct shell shell;
    assert_int_equal(shell_run(&shell, "kill -%s $(cat \"$TROTH_SANDBOX/etcd/%d.pid\")", name, member), 0);
}

/* Some threads run on for a moment after the signal. */
static bool is_frozen(int member)
{
    struct shell shell;
    return shell_run(
               &shell,
               "grep -h ^State /proc/$(cat \"$TROTH_SANDBOX/etcd/%d.pid\")/task/*/status | grep -v stopped",
               member) == 1;
}

static void test_a_frozen_leader_is_left_for_another_member(void **state)
{
    (void)state;
    int leader = cluster_leader();
    struct registry *own = create(url_with_first(port_of(leader)));
    own->present_owner = OWNER;
    assert_int_equal(WRITE(own, 0, PUT(MEMBER, OWNER, 0), PUT(LEASE, OWNER, 0)), WRITE_DURABLE);

    signal_member(leader, "STOP");
    assert_eventually(is_frozen(leader), AMPLE_MS);
    struct array members = {0};
    bool called = own->ops->heartbeat(timed(own), WHOLE_RING, &members);
    enum write_result result = WRITE(own, OWNER, PUT(DECISION, OWNER, 1));
    signal_member(leader, "CONT");

    assert_ok(own, called);
    assert_ok(own, result == WRITE_DURABLE);
    assert_true(members.count == 1 && ((struct member *)members.items)->present);
    array_release(&members);
    destroy(own);
}

static void test_without_a_quorum_calls_fail_in_time_and_then_work_again(void **state)
{
    (void)state;
    registry->present_owner = OWNER;
    assert_int_equal(WRITE(registry, 0, PUT(MEMBER, OWNER, 0), PUT(LEASE, OWNER, 0)), WRITE_DURABLE);
    cluster_kill(2);
    cluster_kill(3);

    allowed_ms = 700;
    assert_in_range(WRITE(registry, OWNER, PUT(DECISION, OWNER, 1)), WRITE_FAILED, WRITE_UNKNOWN);
    assert_true(test_now_ms() < registry->deadline_ms + 1000);
    assert_int_equal(WRITE(registry, OWNER, PUT(DECISION, OWNER, 2)), WRITE_FAILED);
    assert_false(registry->ops->read(timed(registry), NULL, READ_GLANCE, see, &(struct seen){0}));
    assert_true(test_now_ms() < registry->deadline_ms + 1000);
    assert_int_equal(registry->fault.kind, FAULT_TRANSIENT);

    allowed_ms = AMPLE_MS;
    cluster_start(2);
    assert_ok(registry, WRITE(registry, OWNER, PUT(DECISION, OWNER, 3)) == WRITE_DURABLE);
    assert_int_equal(look(&KEY(DECISION, OWNER, 2)).count, 0);
    assert_true(member_of(registry, OWNER).present);
}

static void test_tls_checks_both_ends(void **state)
{
    (void)state;
    pid_t pid = start_present_owner(url, OWNER);
    assert_true(member_of(registry, OWNER).present);
    child_kill(pid);
    assert_eventually(!member_of(registry, OWNER).present, 2000);

    const char *base = text("etcds://127.0.0.1:%d/%s", port_of(1), prefix);
    const char *client = strstr(url, "&cert=") + 1;
    const char *advice = "check cacert, cert and key";
    assert_contains(refusal_at(text("%s?%s", base, client), FAULT_PERMANENT), advice);
    assert_contains(
        refusal_at(text("%s?cacert=%s&%s", base, certificate("client.pem"), client), FAULT_PERMANENT),
        advice);
    assert_contains(
        refusal_at(text("%s?cacert=%s&%s", base, certificate("missing"), client), FAULT_PERMANENT), advice);
    assert_contains(refusal_at(text("etcds://localhost:%d%s", port_of(1), strchr(url, '?')), FAULT_PERMANENT),
                    advice);

    /* The server's alert races with its hanging up, so the words vary. */
    allowed_ms = 1000;
    struct registry *anonymous = create(text("%s?cacert=%s", base, certificate("ca.pem")));
    assert_int_equal(WRITE(anonymous, 0, PUT(DECISION, OWNER, 1)), WRITE_FAILED);
    destroy(anonymous);
}

static const char *url_as(const char *credentials)
{
    return text("etcds://%s@%s", credentials, url + strlen("etcds://"));
}

/* The last of its group, since it leaves authentication on. */
static void test_a_user_needs_the_password_and_only_the_prefix(void **state)
{
    (void)state;
    etcdctl("user add root:root");
    etcdctl("user grant-role root root");
    etcdctl("user add 'app:se\"cr@t'");
    etcdctl("role add app");
    etcdctl(text("role grant-permission --prefix app readwrite /%s/", prefix));
    etcdctl("user grant-role app app");
    etcdctl("auth enable");

    assert_contains(refusal_at(url, FAULT_PERMANENT), "give a user and password");
    const char *message = refusal_at(url_as("app:mistaken"), FAULT_PERMANENT);
    assert_contains(message, "invalid user ID or password");
    assert_null(strstr(message, "mistaken"));
    struct registry *stranger =
        create(text("etcds://app:se%%22cr@t@127.0.0.1:%d%s", port_of(1), strchr(url, '?')));
    assert_int_equal(WRITE(stranger, 0, PUT(DECISION, OWNER, 1)), WRITE_FAILED);
    assert_contains(stranger->fault.text, "grant-permission");
    destroy(stranger);

    destroy(registry);
    registry = create(url_as("app:se%22cr@t"));
    registry->present_owner = OWNER;
    assert_ok(registry, registry->ops->set_up(registry));
    assert_ok(registry, WRITE(registry, 0, PUT(MEMBER, OWNER, 0), PUT(LEASE, OWNER, 0)) == WRITE_DURABLE);
    assert_true(member_of(registry, OWNER).present);

    etcdctl(
        "--user root:root user passwd app --interactive=false <<'END'\nse\"cr@t\nEND"); /* Voids the token. */
    assert_ok(registry, WRITE(registry, OWNER, PUT(DECISION, OWNER, 1)) == WRITE_DURABLE);
    assert_int_equal(look(NULL).count, 3);

    assert_contains(refusal_at(url_as("app"), FAULT_PERMANENT), "needs a password");
    write_file(text("%s/etcd-password", sandbox_directory()), "se\"cr@t \n");
    assert_contains(refusal_at(text("%s&password_file=%s/etcd-password", url_as("app"), sandbox_directory()),
                               FAULT_PERMANENT),
                    "ends with a space");
    destroy(registry);
    registry = create(text("%s&password_file=%s/etcd-password", url_as("app"), sandbox_directory()));
    write_file(text("%s/etcd-password", sandbox_directory()), "se\"cr@t\n");
    assert_int_equal(look(NULL).count, 3);
    write_file(text("%s/etcd-password", sandbox_directory()), "rotated\n");
    etcdctl("--user root:root user passwd app --interactive=false <<'END'\nrotated\nEND");
    assert_int_equal(look(NULL).count, 3);
}

static int start_cluster(void **state)
{
    (void)state;
    cluster_up();
    return 0;
}

static int start_secure_cluster(void **state)
{
    (void)state;
    sandbox_use_another();
    sandbox_run("etcd up --tls");
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_registry, close_registry)
#define ROUGH_TEST(name) cmocka_unit_test_setup_teardown(name, open_registry, close_registry_and_heal)

int main(void)
{
    const struct CMUnitTest plain[] = {
        TEST(test_a_bad_url_is_refused_without_being_quoted),
        TEST(test_a_place_stays_until_the_registry_is_created_again),
        TEST(test_a_newer_format_is_refused),
        TEST(test_bodies_and_keys_come_back_as_they_were_written),
        TEST(test_a_registry_does_not_see_one_within_its_prefix),
        TEST(test_a_write_needs_its_lease_and_all_that_it_takes),
        TEST(test_replace_and_erase_touch_only_what_is_there),
        TEST(test_every_page_of_a_read_shows_the_same_moment),
        TEST(test_a_silent_owner_becomes_absent_and_one_with_a_heartbeat_does_not),
        TEST(test_presence_follows_the_present_owner),
        TEST(test_a_full_write_of_revocations_takes_the_presences_too),
        TEST(test_a_killed_process_is_absent_at_once_though_its_child_lives),
        TEST(test_a_forked_child_cannot_disturb_its_parent),
        TEST(test_a_silent_endpoint_is_passed_over_and_one_that_is_gone_fails),
        TEST(test_a_write_whose_reply_is_lost_is_unknown_and_not_sent_again),
        TEST(test_a_proxy_in_the_environment_is_not_used),
        TEST(test_a_full_cluster_names_the_fix_and_can_be_read),
        ROUGH_TEST(test_work_and_presence_outlive_the_leader),
        TEST(test_a_frozen_leader_is_left_for_another_member),
        ROUGH_TEST(test_without_a_quorum_calls_fail_in_time_and_then_work_again),
    };
    const struct CMUnitTest secure[] = {
        TEST(test_tls_checks_both_ends),
        TEST(test_a_user_needs_the_password_and_only_the_prefix),
    };
    for (size_t i = 0; i < BODY_SIZE; i++)
        every_byte[i] = (char)i;

    int failures = cmocka_run_group_tests(plain, start_cluster, NULL);
    failures += cmocka_run_group_tests(secure, start_secure_cluster, NULL);
    sandbox_run("down");
    return failures;
}
