/* What images and audio cost the simulated engine. A file becomes words that depend on its bytes,
 * so the prefix cache holds it only if it was sent before. */
#pragma once

#include "base/json_scan.h"

/* Uses up the value of a content part's member if, in any dialect, it holds a file. */
bool sim_media_add_member(struct span key, struct json_scan *scan, struct buf *words);
void sim_media_add_audio(struct span file, struct buf *words);
