/* `llmdyno energy` on a power log, which another client's result may follow. */
#include "cli/command.h"

#include "fuzz.h"

void fuzz_one(struct span input) {
    char *log = fuzz_file("log.csv", fuzz_next_part(&input));
    struct span result = fuzz_next_part(&input);
    if (result.len)
        FUZZ_COMMAND(energy_command, log, "--json", "--result", fuzz_file("result.json", result));
    else
        FUZZ_COMMAND(energy_command, log, "--json");
}
