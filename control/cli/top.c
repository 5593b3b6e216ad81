/* `strait top`: snapshots drawn with ncurses, with the recent ones as sparklines. */
#include "control/cli/verb.h"
#include "control/manager/meter.h"
#include "control/monitor/snapshot.h"
#include "dataplane/base/clock.h"

#include <curses.h>
#include <langinfo.h>
#include <locale.h>
#include <unistd.h>

#define HISTORY_LIMIT 240
#define SPARK_MARGIN 34
#define CALM_LAG 0.01 /* seconds; lag is never drawn on a finer scale */

enum ink {
    INK_PLAIN,
    INK_GOOD,
    INK_WARNING,
    INK_ERROR,
    INK_RATE,
};

/* What one frame is drawn on: the screen, or standard output if that is no terminal. */
struct canvas {
    bool screen, blocks;
    int width, height, row;
};

static void draw(struct canvas *canvas, enum ink ink, const char *text) {
    if (!canvas->screen)
        puts(text);
    else if (canvas->row < canvas->height) {
        attrset(COLOR_PAIR(ink));
        mvaddstr(canvas->row, 0, text);
        canvas->row = getcury(stdscr);
    }
    canvas->row++;
}

static void draw_sparkline(struct canvas *canvas, enum ink ink, const json_t *history,
                           const char *name, const char *figure, bool is_lag) {
    static const char *const blocks[] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
    static const char *const marks[] = {"_", ".", ":", "-", "=", "+", "*", "#"};
    size_t levels = COUNT_OF(blocks), count = json_array_size(history);
    size_t first = count - MIN(count, (size_t)MAX(canvas->width - SPARK_MARGIN, 1));
    double values[HISTORY_LIMIT], peak = 0;
    for (size_t i = first; i < count; i++) {
        values[i] = snapshot_number(snapshot_group(json_array_get(history, i), name), figure);
        peak = MAX(peak, values[i]);
    }
    AUTO_BUFFER line = {};
    buffer_printf(&line, is_lag ? "  lag, peak %12.3f s     " : "  rows/s, peak %11.0f     ", peak);
    double scale = MAX(peak, is_lag ? CALM_LAG : 1);
    for (size_t i = first; i < count; i++) {
        size_t level = MIN((size_t)(values[i] / scale * (double)levels), levels - 1);
        buffer_put_text(&line, (canvas->blocks ? blocks : marks)[level]);
    }
    draw(canvas, ink, buffer_text(&line));
}

static void draw_group(struct canvas *canvas, const json_t *history, const json_t *group) {
    const char *name = snapshot_text(group, "name"), *state = snapshot_text(group, "state");
    double busy = MAX(snapshot_number(group, "busy.loop"), snapshot_number(group, "busy.target"));
    AUTO_FREE char *line =
        memory_printf("%-12s %-9s %-8s %9.3f s %9s %9.0f %9.0f %4.0f%%", name,
                      snapshot_text(group, "kind"), state, snapshot_number(group, "lag_seconds"),
                      amount_bytes(snapshot_number(group, "backlog_bytes")).text,
                      snapshot_number(group, "transactions_per_second"),
                      snapshot_number(group, "rows_per_second"),
                      100 * MAX(busy, snapshot_number(group, "busy.disk")));
    draw(canvas,
         strcmp(state, "RUNNING") == 0   ? INK_GOOD
         : strcmp(state, "ABENDED") == 0 ? INK_ERROR
                                         : INK_WARNING,
         line);
    draw_sparkline(canvas, INK_PLAIN, history, name, "lag_seconds", true);
    draw_sparkline(canvas, INK_RATE, history, name, "rows_per_second", false);
}

static void draw_frame(struct canvas *canvas, const json_t *history) {
    const json_t *now = json_array_get(history, json_array_size(history) - 1), *each;
    AUTO_FREE char *heading = memory_printf(
        "strait top  %.8s  Manager %s  lag %.3f s  %s free%s", clock_format(clock_wall()).text + 11,
        snapshot_text(now, "manager.state"), snapshot_number(now, "lag_seconds"),
        amount_bytes(snapshot_number(now, "disk.free_bytes")).text,
        canvas->screen ? "  (q quits)" : "");
    draw(canvas, INK_PLAIN, heading);
    size_t i;
    json_array_foreach(snapshot_at(now, "notes"), i, each) {
        const char *level = snapshot_text(each, "level");
        AUTO_FREE char *line =
            memory_printf("%s: %s", snapshot_text(each, "subject"), snapshot_text(each, "text"));
        draw(canvas,
             strcmp(level, "info") == 0    ? INK_PLAIN
             : strcmp(level, "error") == 0 ? INK_ERROR
                                           : INK_WARNING,
             line);
    }
    draw(canvas, INK_PLAIN, "");
    draw(canvas, INK_PLAIN,
         "Group        Kind      State            Lag   Backlog   Trans/s    Rows/s  Busy");
    json_array_foreach(snapshot_at(now, "groups"), i, each) {
        draw_group(canvas, history, each);
    }
}

static bool open_screen(struct error *error) {
    if (newterm(NULL, stdout, stdin) == NULL)
        return error_refuse(error, "Set TERM, or send the output through a pipe.",
                            "the type of this terminal is unknown");
    cbreak();
    noecho();
    curs_set(0);
    start_color();
    use_default_colors();
    init_pair(INK_GOOD, COLOR_GREEN, -1);
    init_pair(INK_WARNING, COLOR_YELLOW, -1);
    init_pair(INK_ERROR, COLOR_RED, -1);
    init_pair(INK_RATE, COLOR_CYAN, -1);
    return true;
}

static void show(bool screen, bool json, const json_t *history) {
    struct canvas canvas = {.screen = screen,
                            .blocks = strcmp(nl_langinfo(CODESET), "UTF-8") == 0,
                            .width = screen ? COLS : 80,
                            .height = LINES};
    if (screen)
        erase();
    if (json)
        json_dumpf(json_array_get(history, json_array_size(history) - 1), stdout,
                   JSON_REAL_PRECISION(9));
    else
        draw_frame(&canvas, history);
    if (screen)
        refresh();
    else
        putchar('\n');
    fflush(stdout);
}

/* False if the user quits meanwhile. */
static bool pause_for(bool screen, int64_t seconds) {
    if (!screen || !isatty(STDIN_FILENO))
        return sleep((unsigned)seconds) == 0;
    timeout((int)seconds * 1000);
    int key = getch();
    return key != 'q' && key != 'Q';
}

static bool run_top(const struct arguments *arguments, struct error *error) {
    int64_t interval = 1, frames = INT64_MAX;
    if (!arguments_number(arguments, "interval", 1, 3600, &interval, error) ||
        !arguments_number(arguments, "count", 1, INT64_MAX, &frames, error))
        return false;
    AUTO_HOME *home = home_open(arguments->home, false, error);
    bool json = arguments_has(arguments, "json"), screen = !json && isatty(STDOUT_FILENO);
    setlocale(LC_CTYPE, "");
    if (home == NULL || (screen && !open_screen(error)))
        return false;
    json_auto_t *history = json_array();
    json_t *snapshot;
    while ((snapshot = snapshot_take(home, false, error)) != NULL) {
        if (json_array_size(history) == HISTORY_LIMIT)
            json_array_remove(history, 0);
        json_array_append_new(history, snapshot);
        show(screen, json, history);
        if (--frames == 0 || !pause_for(screen, interval))
            break;
    }
    if (screen)
        endwin();
    return snapshot != NULL;
}

const struct verb verb_top = {
    .name = "top",
    .summary = "Show state, lag and rates live, with sparklines",
    .description = "q quits. Away from a terminal, each view is printed after the last.",
    .options =
        (const struct verb_option[]){
            {"interval", "SECONDS", .help = "The time between views (1)"},
            {"count", "N", .help = "Stop after this many views"},
            {"json", .help = "Print a line of JSON for each view"},
            {},
        },
    .run = run_top,
};
