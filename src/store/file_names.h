/* The files of a run folder. docs/results.md has their formats. */
#pragma once

#define RESULT_FILE "result.json"
#define POINTS_FILE "points.jsonl"
#define REQUESTS_FILE "requests.jsonl"
#define TELEMETRY_FILE "telemetry.csv"
#define SCRAPES_FILE "server_metrics.csv"
#define MARKS_FILE "marks.txt"
#define PAGE_FILE "report.html"
#define COMMAND_FILE "command.json"
#define AB_FILE "ab.json"
#define TUNE_FILE "tune.json"
#define SERVER_LOG_FILE "server.log"
#define SERVER_LOG_TIMES_FILE "server_log_times.csv"
#define TEXTS_FILE "texts.jsonl"
