/* A result as one compact table with its findings beneath, in plain text. */
#pragma once

#include "analysis/result.h"
#include "report/table.h"

void terminal_write_result(const struct result *result, enum text_style style, struct buf *out);
/* "vllm 0.11.0, NAME, chat API". */
void terminal_add_server(struct buf *out, const struct server_facts *server);
