#include "input/timestamp.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/files.h"
#include "base/memory.h"
#include "input/csv.h"

enum { FIRST_YEAR = 1971, LAST_YEAR = 2200 };

struct cursor {
    struct span rest;
    int digits; /* of the number last taken */
};

static bool take_int(struct cursor *text, int *value) {
    size_t len = 0;
    for (*value = 0; len < text->rest.len && len < 9 && isdigit((unsigned char)text->rest.at[len]);
         len++)
        *value = *value * 10 + (text->rest.at[len] - '0');
    text->rest = span_after(text->rest, len);
    text->digits = (int)len;
    return len;
}

/* Takes one of the characters in `choices` and returns it, or returns 0. */
static char take_any(struct cursor *text, const char *choices) {
    for (; text->rest.len && *choices; choices++) {
        if (text->rest.at[0] == *choices) {
            text->rest = span_after(text->rest, 1);
            return *choices;
        }
    }
    return 0;
}

static bool take_word(struct cursor *text, const char *word) {
    while (take_any(text, " ")) {
    }
    if (text->rest.len < strlen(word) || strncasecmp(text->rest.at, word, strlen(word)) != 0)
        return false;
    text->rest = span_after(text->rest, strlen(word));
    return true;
}

/* A number, or a month's English name, which gives 0 digits. */
static bool take_date_part(struct cursor *text, int *value) {
    static const char *const months[] = {"jan", "feb", "mar", "apr", "may", "jun",
                                         "jul", "aug", "sep", "oct", "nov", "dec"};
    if (take_int(text, value))
        return true;
    for (*value = 1; *value <= 12; ++*value) {
        if (take_word(text, months[*value - 1])) {
            while (text->rest.len && isalpha((unsigned char)text->rest.at[0]))
                text->rest = span_after(text->rest, 1);
            return true;
        }
    }
    return false;
}

static enum timestamp_form take_date(struct timestamp_reader *reader, struct cursor *text,
                                     struct tm *time) {
    int parts[3], digits[3];
    char mark = 0;
    for (int i = 0; i < 3; i++) {
        if (i)
            mark = take_any(text, "/-., ");
        if (i && !mark)
            return TIMESTAMP_NONE;
        take_any(text, " ");
        if (!take_date_part(text, &parts[i]))
            return TIMESTAMP_NONE;
        digits[i] = text->digits;
    }
    if (digits[0] == 4) {
        *time =
            (struct tm){.tm_year = parts[0] - 1900, .tm_mon = parts[1] - 1, .tm_mday = parts[2]};
        return TIMESTAMP_READ;
    }
    if (!digits[0] || (digits[1] && parts[1] > 12))
        reader->order = MONTH_FIRST;
    else if (!digits[1] || parts[0] > 12 || mark == '.')
        reader->order = DAY_FIRST;
    bool day_first = reader->order == DAY_FIRST;
    *time = (struct tm){.tm_year = parts[2] + (digits[2] == 2 ? 100 : -1900),
                        .tm_mon = parts[day_first] - 1,
                        .tm_mday = parts[!day_first]};
    return reader->order == ORDER_UNKNOWN && parts[0] != parts[1] ? TIMESTAMP_AMBIGUOUS
                                                                  : TIMESTAMP_READ;
}

static bool take_time_of_day(struct cursor *text, struct tm *time, int64_t *within_minute_ns) {
    int second = 0, fraction = 0;
    while (take_any(text, " T_,")) {
    }
    if (!take_int(text, &time->tm_hour) || !take_any(text, ":") || !take_int(text, &time->tm_min) ||
        (take_any(text, ":") && !take_int(text, &second)))
        return false;
    int64_t fraction_ns = take_any(text, ".,") && take_int(text, &fraction) ? fraction : 0;
    for (int digits = text->digits; digits < 9; digits++)
        fraction_ns *= 10;
    *within_minute_ns = second * NS_PER_S + fraction_ns;
    if (text->rest.len && take_word(text, "pm"))
        time->tm_hour = time->tm_hour % 12 + 12;
    else if (text->rest.len && take_word(text, "am"))
        time->tm_hour %= 12;
    return time->tm_year + 1900 >= FIRST_YEAR && time->tm_year + 1900 <= LAST_YEAR &&
           time->tm_mon >= 0 && time->tm_mon < 12 && time->tm_mday >= 1 && time->tm_mday <= 31 &&
           time->tm_hour < 24 && time->tm_min < 60 && second <= 60;
}

static bool take_zone(struct cursor *text, int *east_s) {
    bool named = take_word(text, "z") || take_word(text, "utc") || take_word(text, "gmt");
    char sign = take_any(text, "+-");
    int hours = 0, minutes = 0;
    if (sign && (!take_int(text, &hours) || text->digits > 4))
        return false;
    if (sign && text->digits > 2) {
        minutes = hours % 100;
        hours /= 100;
    } else if (sign && take_any(text, ":") && (!take_int(text, &minutes) || minutes > 59)) {
        return false;
    }
    *east_s = (sign == '-' ? -60 : 60) * (hours * 60 + minutes);
    return (named || sign) && !text->rest.len;
}

/* mktime is slow, so each minute is looked up once, both as summer time and as winter time. */
static void look_up_minute(struct timestamp_reader *reader, const struct tm *time) {
    int64_t day = (time->tm_year * INT64_C(12) + time->tm_mon) * 32 + time->tm_mday;
    int64_t minute = (day * 24 + time->tm_hour) * 60 + time->tm_min;
    if (minute == reader->minute)
        return;
    struct tm guess = *time, other = *time;
    guess.tm_isdst = -1;
    int64_t guess_s = mktime(&guess);
    other.tm_isdst = !guess.tm_isdst;
    int64_t other_s = mktime(&other);
    if (other.tm_hour != time->tm_hour || other.tm_min != time->tm_min)
        other_s = guess_s;
    reader->minute = minute;
    reader->earlier_s = min_i64(guess_s, other_s);
    reader->later_s = max_i64(guess_s, other_s);
}

/* The C library silently uses UTC for a zone that it cannot find. */
static bool check_local_zone(struct error *err) {
    const char *zone = getenv("TZ"), *folder = getenv("TZDIR");
    if (zone && *zone == ':')
        zone++;
    if (!zone || !*zone || !strcasecmp(zone, "UTC") || !strcasecmp(zone, "GMT"))
        return true;
    folder = folder ? folder : "/usr/share/zoneinfo";
    char *path = format_text("%s/%s", *zone == '/' ? "" : folder, zone);
    bool is_file = !access(path, R_OK) && !files_is_folder(path);
    free(path);
    size_t name_len = strcspn(zone, "+-0123456789/");
    bool is_rule =
        *zone == '<' ||
        (name_len >= 3 && isdigit((unsigned char)zone[name_len + strspn(zone + name_len, "+-")]));
    return is_file || is_rule ||
           fail(err,
                "TZ=%s is no time zone on this machine; check its spelling, install tzdata, or "
                "give an offset, such as TZ=UTC-9 for Tokyo",
                zone);
}

static enum timestamp_form from_local(struct timestamp_reader *reader, const struct tm *time,
                                      int64_t *unix_ns) {
    look_up_minute(reader, time);
    int64_t earlier_ns = *unix_ns + reader->earlier_s * NS_PER_S,
            later_ns = *unix_ns + reader->later_s * NS_PER_S;
    reader->saw_local = true;
    *unix_ns = llabs(earlier_ns - reader->previous_ns) <= llabs(later_ns - reader->previous_ns)
                   ? earlier_ns
                   : later_ns;
    return earlier_ns != later_ns && !reader->previous_ns ? TIMESTAMP_AMBIGUOUS : TIMESTAMP_READ;
}

static bool from_number(struct span text, int64_t *unix_ns) {
    double value;
    struct span unit;
    if (csv_number(text, &value, &unit) != NUMBER_READ || unit.len)
        return false;
    /* Only one of s, ms, us and ns puts the time in a plausible year. */
    for (int64_t unit_ns = NS_PER_S; unit_ns; unit_ns /= 1000) {
        double ns = value * (double)unit_ns;
        if (ns >= 1e17 && ns < 7e18) {
            *unix_ns = llround(ns / 1e3) * NS_PER_US;
            return true;
        }
    }
    return false;
}

enum timestamp_form timestamp_read(struct timestamp_reader *reader, struct span text,
                                   int64_t *unix_ns, struct error *err) {
    struct cursor cursor = {span_trim(text), 0};
    struct tm time;
    int east_s = 0;
    enum timestamp_form form = take_date(reader, &cursor, &time);
    if (form == TIMESTAMP_NONE || !take_time_of_day(&cursor, &time, unix_ns)) {
        form = from_number(text, unix_ns) ? TIMESTAMP_READ : TIMESTAMP_NONE;
    } else if (form == TIMESTAMP_AMBIGUOUS) {
        error_set(err, ERROR_INPUT,
                  "'%.*s' may have its day or its month first; write dates as YYYY-MM-DD",
                  (int)text.len, text.at);
    } else if (cursor.rest.len || reader->is_utc) {
        form = !cursor.rest.len || take_zone(&cursor, &east_s) ? TIMESTAMP_READ : TIMESTAMP_NONE;
        *unix_ns += form == TIMESTAMP_READ ? (timegm(&time) - east_s) * NS_PER_S : 0;
    } else if (!reader->saw_local && !check_local_zone(err)) {
        form = TIMESTAMP_AMBIGUOUS;
    } else {
        form = from_local(reader, &time, unix_ns);
        if (form == TIMESTAMP_AMBIGUOUS)
            error_set(err, ERROR_INPUT,
                      "'%.*s' came twice, as the clocks went back; set TZ to a fixed offset, such "
                      "as TZ=UTC-2",
                      (int)text.len, text.at);
    }
    if (form == TIMESTAMP_READ)
        reader->previous_ns = *unix_ns;
    return form;
}

struct timestamp_text timestamp_text(int64_t unix_ns) {
    struct timestamp_text out;
    struct tm local;
    char date[24], zone[8];
    time_t seconds = unix_ns / NS_PER_S;
    tzset();
    strftime(date, sizeof date, "%Y-%m-%d %H:%M:%S", localtime_r(&seconds, &local));
    strftime(zone, sizeof zone, "%z", &local);
    snprintf(out.text, sizeof out.text, "%s.%03d %s", date, (int)(unix_ns / NS_PER_MS % 1000),
             zone);
    return out;
}

struct timestamp_text timestamp_utc_text(double unix_s) {
    struct timestamp_text out = {""};
    if (unix_s >= 0 && unix_s < 1e11)
        strftime(out.text, sizeof out.text, "%Y-%m-%dT%H:%M:%SZ",
                 gmtime_r(&(time_t){(time_t)unix_s}, &(struct tm){0}));
    return out;
}
