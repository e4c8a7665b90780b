/* Keeps a point in its warm-up until another thread has prepared the server for the window. */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>

#include "base/error.h"

struct window_hold {
    /* Called on load_run's own thread, once the server is warm. If it fails, the point ends. */
    bool (*prepare)(void *context, struct error *err);
    void *context;
    atomic_bool is_due, is_lifted;
};
