/* The machine that llmdyno ran on. */
#pragma once

#include <jansson.h>

json_t *host_to_json(void);
