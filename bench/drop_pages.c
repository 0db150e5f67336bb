// Preloaded into llama.cpp, this drops parts of the model's file from memory before each pass, which
// stands in for too little RAM. DROP_LIST names a file with the start and length of each part.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static void unmap(const char *model, size_t start, size_t length) {
    static size_t from, to, offset;
    if (!to) {
        char line[4400];
        FILE *maps = fopen("/proc/self/maps", "r");
        // llama.cpp's mapping is the last, above the later one that holds a plan's locks.
        while (fgets(line, sizeof line, maps))
            if (strstr(line, model)) sscanf(line, "%zx-%zx %*s %zx", &from, &to, &offset);
        fclose(maps);
    }
    if (start < offset || start - offset + length > to - from) abort();
    if (madvise((char *)from + start - offset, length, MADV_DONTNEED)) abort();
}

int ggml_backend_sched_graph_compute_async(void *scheduler, void *graph) {
    const char *model = getenv("DROP_MODEL");
    FILE *list = fopen(getenv("DROP_LIST"), "r");
    int file = open(model, O_RDONLY);
    for (size_t start, length; fscanf(list, "%zu %zu", &start, &length) == 2;) {
        unmap(model, start, length);
        if (posix_fadvise(file, start, length, POSIX_FADV_DONTNEED)) abort();
    }
    close(file);
    fclose(list);
    __typeof__(ggml_backend_sched_graph_compute_async) *next = dlsym(RTLD_NEXT, __func__);
    return next(scheduler, graph);
}
