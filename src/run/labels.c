#include "run/labels.h"

#include <stdlib.h>

#include "base/json.h"

/* Jenkins's name comes last, since scripts elsewhere use it too. */
static const char *const commit_variables[] = {
    "GITHUB_SHA",    "CI_COMMIT_SHA",       "BUILDKITE_COMMIT",
    "CIRCLE_SHA1",   "BUILD_SOURCEVERSION", "BITBUCKET_COMMIT",
    "TRAVIS_COMMIT", "DRONE_COMMIT_SHA",    "CODEBUILD_RESOLVED_SOURCE_VERSION",
    "GIT_COMMIT"};

static json_t *commit_in_ci(void) {
    for (size_t i = 0; i < COUNT_OF(commit_variables); i++) {
        const char *commit = getenv(commit_variables[i]);
        /* Buildkite may give the name that a build was asked for by. */
        if (commit && *commit && strcmp(commit, "HEAD") != 0)
            return text_to_json(commit);
    }
    return NULL;
}

json_t *labels_to_json(struct text_list given, const json_t *saved) {
    json_t *labels = OBJECT_OF({"commit", saved ? NULL : commit_in_ci()}),
           *texts = texts_to_json(given);
    json_object_update(labels, json_object_get(saved, "labels"));
    json_object_update_new(labels, json_of_assignments(texts));
    json_decref(texts);
    return labels;
}
