/* Holds a pod's namespaces open. */
#include <signal.h>
#include <unistd.h>

static void leave(int signal_number) { _exit(0); }

int main(void) {
    signal(SIGTERM, leave);
    signal(SIGCHLD, SIG_IGN); /* Reaps orphans when the pod shares its process namespace. */
    for (;;) pause();
}
