/* The words of synthetic prompts. */
#pragma once

enum { WORD_COUNT = 480, WORD_BYTES = 16 };

/* Each has its leading space and is padded with zeros, so that one fixed-size move copies it. */
extern const char common_words[WORD_COUNT][WORD_BYTES];
