#include "tm/store/directory/disk.h"

#include "xa/base/os.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <limits.h>
#include <linux/magic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

struct disk_file {
    struct disk_file *next;
    int fd;
};

static struct os_lock lock;
static struct disk_file *open_files;

static void hold_files(void)
{
    os_lock(&lock);
}

static void release_files(void)
{
    os_unlock(&lock);
}

/* A child shares its parent's locks, and would make the parent look alive after its death. */
static void close_files_in_child(void)
{
    for (struct disk_file *file = open_files; file != NULL; file = file->next) {
        close(file->fd);
        file->fd = -1;
    }
    open_files = NULL;
    os_unlock(&lock);
}

__attribute__((constructor)) static void set_up(void)
{
    os_lock_init(&lock);
    pthread_atfork(hold_files, release_files, close_files_in_child);
}

static int errno_if(bool failed)
{
    return failed ? errno : 0;
}

static int slot_path(char path[PATH_MAX], const char *directory, unsigned number)
{
    return snprintf(path, PATH_MAX, "%s/" SLOT_NAME_FORMAT, directory, number) < PATH_MAX ? 0 : ENAMETOOLONG;
}

int disk_sync_directory(const char *directory)
{
    int fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (fd < 0)
        return errno;
    int errnum = errno_if(fsync(fd) != 0);
    close(fd);
    return errnum;
}

static int check_is_local(const char *directory)
{
    struct statfs system;
    if (statfs(directory, &system) != 0)
        return errno;
    uint32_t type = (uint32_t)system.f_type;
    return type == NFS_SUPER_MAGIC || type == CIFS_SUPER_MAGIC || type == SMB2_SUPER_MAGIC ? EREMOTE : 0;
}

enum disk_medium disk_medium_of(const char *directory)
{
    char path[PATH_MAX];
    struct statfs system;
    (void)snprintf(path, sizeof path, "%s", directory);
    for (char *existing = path; statfs(existing, &system) != 0; existing = dirname(existing)) {
        if (strlen(existing) <= 1)
            return DISK_LASTING;
    }
    uint32_t type = (uint32_t)system.f_type;
    if (type == TMPFS_MAGIC || type == RAMFS_MAGIC)
        return DISK_IN_MEMORY;
    return type == OVERLAYFS_SUPER_MAGIC ? DISK_OVERLAY : DISK_LASTING;
}

int disk_make_directory(const char *directory)
{
    char path[PATH_MAX];
    char parent[PATH_MAX] = "/";
    if (strlen(directory) >= sizeof path)
        return ENAMETOOLONG;
    for (size_t length = 0; directory[length] != '\0'; memcpy(parent, path, length + 1)) {
        length += 1 + strcspn(directory + length + 1, "/");
        (void)snprintf(path, sizeof path, "%.*s", (int)length, directory);
        if (access(path, F_OK) == 0)
            continue;
        int errnum = mkdir(path, 0770) != 0 && errno != EEXIST ? errno : disk_sync_directory(parent);
        if (errnum != 0)
            return errnum;
    }
    return check_is_local(directory);
}

static bool is_slot_name(const char *name, unsigned *number)
{
    char expected[32];
    if (strncmp(name, "slot-", 5) != 0)
        return false;
    *number = (unsigned)strtoul(name + 5, NULL, 10);
    (void)snprintf(expected, sizeof expected, SLOT_NAME_FORMAT, *number);
    return strcmp(name, expected) == 0;
}

int disk_list_slots(const char *directory, struct array *numbers)
{
    DIR *listing = opendir(directory);
    if (listing == NULL)
        return errno;
    int errnum = 0;
    for (const struct dirent *entry; errnum == 0 && (errno = 0, entry = readdir(listing)) != NULL;) {
        unsigned number;
        if (is_slot_name(entry->d_name, &number) && !array_append(numbers, &number, sizeof number))
            errnum = ENOMEM;
    }
    errnum = errnum != 0 ? errnum : errno;
    closedir(listing);
    return errnum;
}

/* A slot that `sudo troth recover` creates must stay usable by the application's own user. */
static void give_to_directory_owner(int fd, const char *directory)
{
    struct stat parent;
    struct stat file;
    if (geteuid() == 0 && fstat(fd, &file) == 0 && file.st_size == 0 && file.st_nlink == 1 &&
        stat(directory, &parent) == 0)
        (void)!fchown(fd, parent.st_uid, parent.st_gid);
}

/* In a program that closed its standard streams, a stray printf must not land in the log. */
static int above_standard_streams(int fd)
{
    if (fd < 0 || fd > STDERR_FILENO)
        return fd;
    int moved = fcntl(fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(fd);
    return moved;
}

int disk_open(const char *directory, unsigned number, enum disk_access access, struct disk_file **file)
{
    static const int flags[] = {
        [DISK_READ] = O_RDONLY, [DISK_WRITE] = O_RDWR, [DISK_CREATE] = O_RDWR | O_CREAT};
    char path[PATH_MAX];
    int errnum = slot_path(path, directory, number);
    if (errnum != 0 || (*file = malloc(sizeof **file)) == NULL)
        return errnum != 0 ? errnum : ENOMEM;

    os_lock(&lock);
    int fd = above_standard_streams(open(path, flags[access] | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0660));
    errnum = errno_if(fd < 0);
    if (fd >= 0) {
        **file = (struct disk_file){open_files, fd};
        open_files = *file;
    }
    os_unlock(&lock);
    if (fd < 0) {
        free(*file);
        *file = NULL;
    } else if (access == DISK_CREATE) {
        give_to_directory_owner(fd, directory);
    }
    return errnum;
}

void disk_close(struct disk_file *file)
{
    if (file == NULL)
        return;
    /* Unlock explicitly, since a child between its spawn and its exec still shares the locks. */
    (void)fcntl(file->fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    os_lock(&lock);
    struct disk_file **link = &open_files;
    while (*link != file)
        link = &(*link)->next;
    *link = file->next;
    close(file->fd);
    os_unlock(&lock);
    free(file);
}

int disk_retire(const char *directory, unsigned number, uint64_t suffix)
{
    char path[PATH_MAX];
    char retired[PATH_MAX + 32];
    int errnum = slot_path(path, directory, number);
    (void)snprintf(retired, sizeof retired, "%s.%016" PRIx64 ".adopted", path, suffix);
    errnum = errnum != 0 ? errnum : errno_if(rename(path, retired) != 0);
    return errnum != 0 ? errnum : disk_sync_directory(directory);
}

static uint64_t nanoseconds(struct statx_timestamp time)
{
    return (uint64_t)time.tv_sec * 1000000000U + time.tv_nsec;
}

uint64_t disk_listing_stamp(const char *directory)
{
    struct statx status;
    return statx(AT_FDCWD, directory, 0, STATX_CTIME, &status) == 0 ? nanoseconds(status.stx_ctime) : 0;
}

int disk_facts(struct disk_file *file, struct disk_facts *facts)
{
    struct statx status;
    if (statx(file->fd, "", AT_EMPTY_PATH, STATX_BASIC_STATS | STATX_BTIME, &status) != 0)
        return errno;
    *facts = (struct disk_facts){
        .size = status.stx_size,
        .inode = status.stx_ino,
        .born_ns = (status.stx_mask & STATX_BTIME) != 0 ? nanoseconds(status.stx_btime) : 0,
        .changed_ns = nanoseconds(status.stx_ctime),
        .unlinked = status.stx_nlink == 0,
    };
    return S_ISREG(status.stx_mode) ? 0 : EINVAL;
}

int disk_read(struct disk_file *file, uint64_t offset, char *bytes, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t got = pread(file->fd, bytes + done, size - done, (off_t)(offset + done));
        if (got == 0 || (got < 0 && errno != EINTR))
            return got == 0 ? EIO : errno;
        done += got > 0 ? (size_t)got : 0;
    }
    return 0;
}

int disk_write(struct disk_file *file, uint64_t offset, const char *bytes, size_t size, bool *touched)
{
    for (size_t done = 0; done < size;) {
        ssize_t put = pwrite(file->fd, bytes + done, size - done, (off_t)(offset + done));
        if (put < 0 && errno != EINTR)
            return errno;
        done += put > 0 ? (size_t)put : 0;
        *touched |= put > 0;
    }
    return 0;
}

int disk_sync(struct disk_file *file)
{
    return errno_if(fdatasync(file->fd) != 0);
}

static struct flock lock_on(uint64_t key)
{
    return (struct flock){.l_type = F_WRLCK, .l_start = (off_t)(key % ((uint64_t)1 << 62)), .l_len = 1};
}

int disk_lock(struct disk_file *file, uint64_t key)
{
    struct flock range = lock_on(key);
    if (fcntl(file->fd, F_OFD_SETLK, &range) == 0)
        return 0;
    return errno == EACCES ? EAGAIN : errno;
}

bool disk_is_locked(struct disk_file *file, uint64_t key)
{
    struct flock range = lock_on(key);
    return fcntl(file->fd, F_OFD_GETLK, &range) != 0 || range.l_type != F_UNLCK;
}
