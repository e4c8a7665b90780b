#include "workload/script.h"

#include <stdlib.h>

void scripts_fini(struct scripts *scripts) {
    free(scripts->items);
    free(scripts->steps);
    free(scripts->waits);
    free(scripts->passages);
    free(scripts->messages);
    free(scripts->calls);
    buf_fini(&scripts->text);
    json_decref(scripts->ignored);
    *scripts = (struct scripts){0};
}
