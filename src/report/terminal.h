/* A result as one compact table with its findings beneath, in plain text. */
#pragma once

#include "report/result.h"
#include "report/table.h"

void terminal_write_result(const struct result *result, enum text_style style, struct buf *out);
/* "vllm 0.11.0, model NAME", from the "server" object of a result. */
void terminal_add_server(struct buf *out, const json_t *server, bool simulated);
