/* The outer folder of a command with several runs, and each run's own within it. */
#pragma once

#include "plan/plans.h"
#include "store/folder.h"

/* Claims the outer folder, and gives each plan its `out`. */
bool case_folders_open(struct plans *plans, struct folder *outer, struct error *err);
/* For --resume: fails unless the folder's runs are those of the plans. */
bool case_folders_check(const struct plans *plans, struct error *err);
bool case_folders_save_command(const struct plans *plans, const struct folder *outer,
                               struct error *err);
