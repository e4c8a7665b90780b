#include "store/command_file.h"

#include <unistd.h>

#include "base/files.h"
#include "base/json.h"
#include "store/file_names.h"

static bool refuse_folder(const char *folder, struct error *err) {
    char *result = format_text("%s/" RESULT_FILE, folder),
         *command = format_text("%s/" COMMAND_FILE, folder);
    bool has_result = !access(result, F_OK), has_command = !access(command, F_OK);
    free(result);
    free(command);
    if (!files_is_folder(folder))
        return fail(err, "--resume: %s is no folder; name the one that llmdyno run wrote", folder);
    if (has_command)
        return fail(err, "%s/" COMMAND_FILE " is damaged; restore the file", folder);
    if (has_result)
        return fail(err,
                    "%s has no " COMMAND_FILE
                    "; only llmdyno run and tune can be resumed, from their outer folder",
                    folder);
    return fail(err,
                "%s holds no run to go on with; if that was stopped before its first point, give "
                "its command again",
                folder);
}

bool command_file_read(const char *folder, struct text_store *words, struct error *err) {
    char *path = format_text("%s/" COMMAND_FILE, folder);
    json_t *list = json_load_file(path, 0, NULL);
    free(path);
    bool ok = json_array_size(list);
    for (size_t i = 0; ok && i < json_array_size(list); i++) {
        const char *word = json_string_value(json_array_get(list, i));
        ok = word != NULL;
        text_store_keep(words, ok ? copy_text(word) : NULL);
    }
    text_store_keep(words, NULL);
    json_decref(list);
    return ok || refuse_folder(folder, err);
}
