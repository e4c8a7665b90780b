/* Adds the output of a reply's events to its transcript. */
#pragma once

#include "api/event.h"
#include "workload/transcript.h"

void transcribe(struct transcript *transcript, const struct content *content);
