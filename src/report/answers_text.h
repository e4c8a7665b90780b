/* What the answer check found, in a few lines. A change is a finding, and is written with those. */
#pragma once

#include "analysis/answers.h"
#include "report/table.h"

void answers_text_write(const struct answer_check *answers, enum text_style style, struct buf *out);
