// A user's own preloaded library. Its evaluation callback adds to watched.txt each row of a router's ids, and of
// the weights that the experts' outputs are multiplied by, as llama.cpp names them.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#include "ggml-backend.h"

static bool starts(const struct ggml_tensor *tensor, const char *prefix) {
    return strncmp(tensor->name, prefix, strlen(prefix)) == 0 && !strchr(tensor->name, ' ');
}

static bool watch(struct ggml_tensor *op, bool asks, void *data) {
    bool is_ids = starts(op, "ffn_moe_topk-"), is_weighted = starts(op, "ffn_moe_weighted-");
    if (asks) return is_ids || is_weighted;
    const struct ggml_tensor *shown = is_ids ? op : op->src[1];
    int ranks = is_ids ? 0 : 1, tokens = ranks + 1;
    FILE *log = fopen("watched.txt", "a");
    for (int token = 0; token < shown->ne[tokens]; token++) {
        fprintf(log, "%s %s", is_ids ? "ids" : "weights", strrchr(op->name, '-') + 1);
        for (int rank = 0; rank < shown->ne[ranks]; rank++) {
            const char *value = (char *)shown->data + token * shown->nb[tokens] + rank * shown->nb[ranks];
            fprintf(log, " %g", is_ids ? *(int *)value : *(float *)value);
        }
        fprintf(log, "\n");
    }
    fclose(log);
    return true;
}

void ggml_backend_sched_set_eval_callback(ggml_backend_sched_t scheduler, ggml_backend_sched_eval_callback own, void *data) {
    __typeof__(ggml_backend_sched_set_eval_callback) *next = dlsym(RTLD_NEXT, __func__);
    next(scheduler, watch, NULL);
}
