/* Loaded with LD_PRELOAD. In place of each sync, it names the file to the test's simulated disk and waits for it. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <errno.h>
#include <unistd.h>

int fsync(int descriptor) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    char done;
    ssize_t received = -1;
    int disk = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    strncpy(address.sun_path, getenv("SIMULATED_DISK"), sizeof address.sun_path - 1);
    if (connect(disk, (struct sockaddr *)&address, sizeof address) == 0) {
        dprintf(disk, "/proc/%d/fd/%d\n", getpid(), descriptor);
        while ((received = read(disk, &done, 1)) < 0 && errno == EINTR) {}
    }
    close(disk);
    if (received == 1) return 0;
    errno = EIO;
    return -1;
}

int fdatasync(int descriptor) { return fsync(descriptor); }
