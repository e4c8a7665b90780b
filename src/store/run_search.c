#include "store/run_search.h"

#include <dirent.h>
#include <errno.h>
#include <jansson.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/files.h"
#include "store/file_names.h"

struct search {
    struct text_store *found;
    struct text_store links; /* followed last */
    json_t *seen;            /* a set of folders, by device and inode */
};

static bool is_new_folder(struct search *search, const char *path) {
    struct stat status;
    char key[48];
    if (stat(path, &status) || !S_ISDIR(status.st_mode))
        return false;
    snprintf(key, sizeof key, "%jx %jx", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return !json_object_get(search->seen, key) && !json_object_set(search->seen, key, json_true());
}

static int is_visible(const struct dirent *entry) { return entry->d_name[0] != '.'; }

static void visit(struct search *search, const char *path) {
    if (search->found->count > MOST_RUNS_SEARCHED || !is_new_folder(search, path))
        return;
    struct dirent **entries = NULL;
    int count = scandir(path, &entries, is_visible, alphasort);
    bool is_run = count < 0;
    for (int i = 0; i < count; i++) {
        const struct dirent *entry = entries[i];
        char *inner =
            format_text("%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/", entry->d_name);
        is_run |= !strcmp(entry->d_name, RESULT_FILE) || !strcmp(entry->d_name, POINTS_FILE);
        if (entry->d_type == DT_LNK)
            text_store_keep(&search->links, copy_text(inner));
        else if (entry->d_type != DT_REG)
            visit(search, inner);
        free(inner);
        free(entries[i]);
    }
    free(entries);
    if (is_run)
        text_store_keep(search->found, copy_text(path));
}

bool run_search(struct text_list paths, struct text_store *found, struct error *err) {
    struct stat status;
    for (size_t i = 0; i < paths.count; i++)
        if (lstat(paths.items[i], &status))
            return fail(err, "cannot read %s: %s; name a folder that holds runs", paths.items[i],
                        strerror(errno));
    struct search search = {found, .seen = json_object()};
    /* A shell's wildcard names baselines and logs too, which visit passes over. */
    for (size_t i = 0; i < paths.count; i++) {
        if (!lstat(paths.items[i], &status) && S_ISLNK(status.st_mode))
            text_store_keep(&search.links, copy_text(paths.items[i]));
        else
            visit(&search, paths.items[i]);
    }
    for (size_t i = 0; i < search.links.count; i++)
        visit(&search, search.links.items[i]);
    text_store_fini(&search.links);
    json_decref(search.seen);
    if (found->count > MOST_RUNS_SEARCHED)
        return fail(err, "that is over the limit of %d runs; name fewer folders",
                    MOST_RUNS_SEARCHED);
    return found->count ||
           fail(err, "%s %s; name a folder that holds the folders that llmdyno run wrote",
                paths.items[0],
                files_is_folder(paths.items[0]) ? "has no " RESULT_FILE " in it or below it"
                                                : "is no folder");
}
