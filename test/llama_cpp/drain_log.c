// Build 9222 prints through a thread that it doesn't wait for at exit, so the end of its output is
// often lost. This waits for it.
#define _GNU_SOURCE
#include <dlfcn.h>

__attribute__((destructor)) static void drain(void) {
    void *(*main_log)(void) = dlsym(RTLD_DEFAULT, "_Z15common_log_mainv");
    void (*pause)(void *) = dlsym(RTLD_DEFAULT, "_Z16common_log_pauseP10common_log");
    if (main_log && pause) pause(main_log());
}
