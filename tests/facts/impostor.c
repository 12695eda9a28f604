#include "tests/facts/impostor.h"

#include "tests/support/child.h"
#include "tests/support/loopback.h"
#include "tests/support/testing.h"

#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>

enum { HEADER_SIZE = 4, HEARD_SIZE = 65536 };

/* Protocol 10: version, session, scramble, capabilities, character set, status, the rest of both, plugin. */
static const char greeting[] = "\x0a"
                               "8.4.0\0"
                               "\1\0\0\0"
                               "scramble\0"
                               "\x09\xa2"
                               "\x2d"
                               "\2\0"
                               "\x08\0"
                               "\x15\0\0\0\0\0\0\0\0\0\0"
                               "twelve bytes\0"
                               "caching_sha2_password";

static pid_t pid;
static char *heard;
static size_t heard_size; /* In the child. */

static void say(int client, char sequence, const char *payload, size_t size)
{
    char packet[256] = {(char)size, 0, 0, sequence};
    memcpy(packet + HEADER_SIZE, payload, size);
    (void)send(client, packet, HEADER_SIZE + size, MSG_NOSIGNAL);
}

static void hear(int client)
{
    ssize_t size = recv(client, heard + heard_size, HEARD_SIZE - heard_size, 0);
    heard_size += size > 0 ? (size_t)size : 0;
}

static void serve(int client, const char *plugin)
{
    char request[64];
    say(client, 0, greeting, sizeof greeting);
    hear(client);
    if (plugin == NULL)
        return;
    /* The last byte is how the plugin "dialog" is asked for a password. */
    say(client, 2, request, (size_t)snprintf(request, sizeof request, "\xfe%s%c\5", plugin, '\0'));
    hear(client);
    close(client);
}

int impostor_start(const char *plugin)
{
    int port = 0;
    int listener = loopback_listen(&port);
    heard = shared_memory(HEARD_SIZE);
    pid = child_fork();
    while (pid == 0)
        serve(accept4(listener, NULL, NULL, SOCK_CLOEXEC), plugin);
    close(listener);
    return port;
}

void impostor_stop(void)
{
    if (pid != 0)
        child_kill(pid);
    pid = 0;
}

bool impostor_heard(const char *part)
{
    return memmem(heard, HEARD_SIZE, part, strlen(part)) != NULL;
}
