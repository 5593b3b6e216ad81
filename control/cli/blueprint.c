#include "control/cli/blueprint.h"

#include "control/cli/reversal.h"
#include "control/home/credentials.h"
#include "control/home/registry.h"
#include "control/manager/process.h"
#include "control/manager/removal.h"
#include "dataplane/base/file.h"
#include "dataplane/trail/files.h"
#include "drivers/admin.h"

#include <stdio.h>
#include <unistd.h>

#define ALL_TABLES "TABLE *.*;\n"
#define ALL_MAPS "MAP *.*, TARGET *.*;\n"
#define PEER_TAG "B0"
#define HEADING "-- Written by strait. It keeps your edits, which take effect at the next start.\n"
#define START_AFRESH                                                                               \
    "Give this instance its own folder with --home, or end the other one with \"strait remove\"."

/* A parameter file: fixed text around the lines that come from the command line. */
struct template {
    const char *name, *before, *after;
};

static const struct template manager_template = {
    MANAGER_NAME, "",
    "AUTOSTART ER *\n"
    "AUTORESTART ER *, RETRIES 100, WAITSECONDS 5, RESETMINUTES 1\n"
    "PURGEOLDEXTRACTS ./dirdat/*, USECHECKPOINTS, MINKEEPHOURS 24\n"};
static const struct template extract_template = {
    EXTRACT_NAME,
    "EXTRACT " EXTRACT_NAME "\nUSERIDALIAS source\nINITIALLOAD\nDDL\nEXTTRAIL " LOCAL_TRAIL "\n",
    ""};
static const struct template pump_template = {PUMP_NAME, "EXTRACT " PUMP_NAME "\nPASSTHRU\n",
                                              "RMTTRAIL " REMOTE_TRAIL "\n" ALL_TABLES};
static const struct template replicat_template = {
    REPLICAT_NAME, "REPLICAT " REPLICAT_NAME "\nUSERIDALIAS target\n", ALL_MAPS};

/* One database of the blueprint. */
struct side {
    const char *alias, *group, *connection;
    struct buffer description; /* empty if it could not be reached */
    struct error failure;      /* why not */
    bool moved;                /* it is not at the address that it last had */
};

struct builder {
    struct blueprint *blueprint;
    struct home *home;
    struct arena arena;
    bool established;
    bool changed; /* so groups that still run from an earlier command are out of date */
    struct side sides[PEER_LIMIT];
};

void blueprint_free(struct blueprint *blueprint) {
    buffer_free(&blueprint->link);
    buffer_free(&blueprint->applying);
    buffer_free(&blueprint->tables);
    buffer_free(&blueprint->remote_host);
}

char *blueprint_trail(const struct blueprint *blueprint, const struct home *home) {
    AUTO_FREE char *name =
        home_trail_name(home, blueprint->source != NULL ? LOCAL_TRAIL : REMOTE_TRAIL);
    return home_path(home, "%s", name);
}

static bool has_frames(const struct home *home, const char *trail) {
    AUTO_FREE char *path = home_path(home, "%s", trail);
    struct mark head;
    struct error unreadable;
    return !trail_head(path, &head, &unreadable) || head.trail.identity != 0;
}

bool blueprint_is_established(const struct home *home) {
    return has_frames(home, LOCAL_TRAIL) || has_frames(home, REMOTE_TRAIL);
}

bool blueprint_is_both_ways(struct home *home) {
    AUTO_FREE char *role = NULL;
    struct error unreadable;
    return registry_setting(home, ROLE_SETTING, &role, &unreadable) && role != NULL &&
           strstr(role, "--both-ways") != NULL;
}

static bool check_role(struct builder *builder, bool *differs, struct error *error) {
    AUTO_FREE char *role = NULL;
    AUTO_GROUPS groups = {};
    const char *folder = home_folder(builder->home);
    if (!registry_setting(builder->home, ROLE_SETTING, &role, error) ||
        !registry_list(builder->home, &groups, error))
        return false;
    if (role == NULL && (groups.count > 0 || builder->established))
        return error_refuse(error,
                            "Run it with \"strait manager\", or give this instance its own folder "
                            "with --home.",
                            "%s holds groups or trails that were set up in ggsci", folder);
    *differs = role != NULL && strcmp(role, builder->blueprint->role) != 0;
    return !*differs || !builder->established ||
           error_refuse(error, START_AFRESH, "%s is set up for \"strait %s\"", folder, role);
}

static bool is_stored(struct home *home, const char *alias, const char *connection) {
    CLEANUP(arena_free) struct arena arena = {};
    struct credential stored;
    struct error ignored;
    return connection != NULL && credentials_find(home, NULL, alias, &arena, &stored, &ignored) &&
           stored.database != NULL && strcmp(stored.database, connection) == 0;
}

static void *probe(void *context) {
    struct side *side = context;
    driver_for(side->connection)->probe(side->connection, &side->description, &side->failure);
    return NULL;
}

static void probe_all(struct builder *builder) {
    pthread_t threads[COUNT_OF(builder->sides)];
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(threads); i++)
        if (builder->sides[i].connection != NULL)
            threads[count++] = thread_start(probe, &builder->sides[i]);
    while (count > 0)
        pthread_join(threads[--count], NULL);
}

/* After the first start, a database that is down is waited for. */
static bool check_reached(struct builder *builder, struct side *side, struct error *error) {
    AUTO_FREE char *setting = memory_printf("%s.database", side->group);
    AUTO_FREE char *known = NULL;
    if (!registry_setting(builder->home, setting, &known, error))
        return false;
    if (side->description.size == 0) {
        bool same = is_stored(builder->home, side->alias, side->connection);
        *error = side->failure;
        return (builder->established && same && error->code == ERROR_TRANSIENT) ||
               error_wrap(error, "%s", side->alias);
    }
    side->moved = known != NULL && strcmp(known, buffer_text(&side->description)) != 0;
    if (!side->moved || !builder->established)
        return true;
    /* After a failover or behind a proxy, it is the same database all the same. */
    struct endpoint endpoint = {.connection = side->connection,
                                .instance = home_instance(builder->home),
                                .group = side->group};
    bool is_same = false;
    const struct admin_driver *admin = driver_for(side->connection)->admin;
    if (admin->knows != NULL && !admin->knows(&endpoint, &is_same, error))
        return error_wrap(error, "%s", side->alias);
    return is_same || error_refuse(error, START_AFRESH, "%s is set up with the %s %s, not %s",
                                   home_folder(builder->home), side->alias, known,
                                   buffer_text(&side->description));
}

static bool store_login(struct builder *builder, struct side *side, struct error *error) {
    CLEANUP(arena_free) struct arena arena = {};
    struct credential stored = {};
    if (!credentials_find(builder->home, NULL, side->alias, &arena, &stored, error) &&
        error->code != ERROR_MISSING)
        return false;
    if (stored.database != NULL && strcmp(stored.database, side->connection) == 0)
        return true;
    builder->changed = true;
    struct credential login = {.alias = side->alias, .database = side->connection};
    AUTO_FREE char *setting = memory_printf("%s.database", side->group);
    return registry_set(builder->home, setting, buffer_text(&side->description), error) &&
           credentials_put(builder->home, &login, error);
}

/* Puts `lines` in the place of `former`. A file in which the user has changed those lines cannot
 * be merged, and is set aside. */
static bool merge(const struct template *template, const char *path, const char *former,
                  const char *lines, struct buffer *out, struct error *error) {
    AUTO_BUFFER file = {};
    bool exists = file_read(path, PARAMETER_FILE_LIMIT, &file, error);
    if (!exists && error->code != ERROR_MISSING)
        return false;
    const char *text = buffer_text(&file), *sought = former != NULL ? former : lines;
    const char *place = exists ? strstr(text, sought) : NULL;
    if (place != NULL) {
        buffer_printf(out, "%.*s%s%s", (int)(place - text), text, lines, place + strlen(sought));
        return true;
    }
    buffer_printf(out, HEADING "%s%s%s", template->before, lines, template->after);
    if (!exists)
        return true;
    AUTO_FREE char *aside = memory_printf("%s.old", path);
    fprintf(stderr, "strait: warning: the options overrule edits in %s, now kept as %s\n", path,
            aside);
    return file_replace(aside, file.data, file.size, error);
}

static bool former_lines(struct builder *builder, const char *name, char **lines,
                         struct error *error) {
    AUTO_FREE char *setting = memory_printf("lines of %s", name);
    return registry_setting(builder->home, setting, lines, error);
}

static bool write_file(struct builder *builder, const struct template *template, const char *lines,
                       struct error *error) {
    AUTO_FREE char *path = home_parameter_path(builder->home, template->name);
    AUTO_FREE char *former = NULL;
    if (!former_lines(builder, template->name, &former, error))
        return false;
    if (former != NULL && strcmp(former, lines) == 0 && access(path, F_OK) == 0)
        return true;
    builder->changed = true;
    AUTO_FREE char *setting = memory_printf("lines of %s", template->name);
    AUTO_BUFFER text = {};
    return merge(template, path, former, lines, &text, error) &&
           file_replace(path, text.data, text.size, error) &&
           registry_set(builder->home, setting, lines, error);
}

/* Once capture has begun, the choice of tables stands, and need not be given again. */
static bool settle_tables(struct builder *builder, struct error *error) {
    struct buffer *tables = &builder->blueprint->tables;
    AUTO_FREE char *former = NULL;
    if (!former_lines(builder, EXTRACT_NAME, &former, error))
        return false;
    bool settled = builder->established && former != NULL;
    if (tables->size == 0)
        buffer_put_text(tables, settled ? former : ALL_TABLES);
    return !settled || strcmp(former, buffer_text(tables)) == 0 ||
           error_refuse(error,
                        "Leave out --table and --exclude to resume it; dirprm/estrait.prm lists "
                        "its tables. To start afresh, run \"strait remove\" first.",
                        "%s is set up for other tables", home_folder(builder->home));
}

static bool add_group(struct builder *builder, const struct template *template, const char *lines,
                      struct group *group, struct error *error) {
    text_format(group->name, sizeof group->name, "%s", template->name);
    struct group existing;
    return write_file(builder, template, lines, error) &&
           (registry_find(builder->home, group->name, &existing, error) ||
            registry_add(builder->home, group, error));
}

/* Peers are numbered from 1. The groups from the first to the second keep their one-way names. */
static const char *replicat_between(struct arena *arena, size_t from, size_t to) {
    return from == 1 && to == 2 ? REPLICAT_NAME
                                : arena_printf(arena, REPLICAT_NAME "%zu%zu", from, to);
}

static bool add_peer_replicat(struct builder *builder, const struct group *extract, size_t from,
                              size_t to, struct error *error) {
    struct arena *arena = &builder->arena;
    const char *name = replicat_between(arena, from, to);
    struct template template = {
        name,
        arena_printf(arena,
                     "REPLICAT %s\nUSERIDALIAS %s\nLATESTWINS\nDBOPTIONS SETTAG " PEER_TAG "\n",
                     name, builder->sides[to - 1].alias),
        ALL_MAPS};
    struct group replicat = {.kind = GROUP_REPLICAT};
    text_format(replicat.input, sizeof replicat.input, "%s", extract->output);
    return add_group(builder, &template, buffer_text(&builder->blueprint->applying), &replicat,
                     error);
}

/* The first peer is copied to the others, whose capture begins once they have it all. */
static bool add_peer(struct builder *builder, size_t place, struct error *error) {
    struct blueprint *blueprint = builder->blueprint;
    struct arena *arena = &builder->arena;
    bool first = place == 1;
    struct group extract = {.kind = GROUP_EXTRACT, .output = LOCAL_TRAIL};
    if (!first)
        text_format(extract.output, sizeof extract.output, "./dirdat/l%c", (char)('a' + place - 1));
    const char *name = first ? EXTRACT_NAME : arena_printf(arena, EXTRACT_NAME "%zu", place);
    struct template template = {
        name,
        arena_printf(arena,
                     "EXTRACT %s\nUSERIDALIAS %s\nLATESTWINS PEER %zu OF %zu%s\nDDL\n"
                     "TRANLOGOPTIONS EXCLUDETAG " PEER_TAG "\nEXTTRAIL %s\n",
                     name, builder->sides[place - 1].alias, place, blueprint->peer_count,
                     first ? "\nINITIALLOAD" : ", AFTER " EXTRACT_NAME, extract.output),
        ""};
    if (!add_group(builder, &template, buffer_text(&blueprint->tables), &extract, error))
        return false;
    for (size_t to = 1; to <= blueprint->peer_count; to++)
        if (to != place && !add_peer_replicat(builder, &extract, place, to, error))
            return false;
    return true;
}

static bool add_groups(struct builder *builder, struct error *error) {
    struct blueprint *blueprint = builder->blueprint;
    for (size_t place = 1; place <= blueprint->peer_count; place++)
        if (!add_peer(builder, place, error))
            return false;
    if (blueprint->peer_count > 0)
        return true;
    struct group extract = {.kind = GROUP_EXTRACT, .output = LOCAL_TRAIL};
    struct group pump = {.kind = GROUP_PUMP, .input = LOCAL_TRAIL, .remote = REMOTE_TRAIL};
    struct group replicat = {.kind = GROUP_REPLICAT};
    text_format(replicat.input, sizeof replicat.input, "%s",
                blueprint->source != NULL ? LOCAL_TRAIL : REMOTE_TRAIL);
    if (blueprint->source != NULL &&
        !add_group(builder, &extract_template, buffer_text(&blueprint->tables), &extract, error))
        return false;
    return blueprint->target != NULL
               ? add_group(builder, &replicat_template, buffer_text(&blueprint->applying),
                           &replicat, error)
               : add_group(builder, &pump_template, buffer_text(&blueprint->remote_host), &pump,
                           error);
}

static bool for_each_side(struct builder *builder,
                          bool (*act)(struct builder *, struct side *, struct error *),
                          struct error *error) {
    for (size_t i = 0; i < COUNT_OF(builder->sides); i++)
        if (builder->sides[i].connection != NULL && !act(builder, &builder->sides[i], error))
            return false;
    return true;
}

static bool check_distinct(struct builder *builder, struct side *side, struct error *error) {
    const char *description = buffer_text(&side->description);
    for (struct side *other = builder->sides; other < side; other++)
        if (description[0] != '\0' && strcmp(description, buffer_text(&other->description)) == 0)
            return error_refuse(error, "Give another database as the target.",
                                "the source and the target are the same: %s", description);
    return true;
}

/* A peer that could not be a source would otherwise be found out only after its load. */
static bool check_peer(struct builder *builder, struct side *side, struct error *error) {
    if (builder->blueprint->peer_count == 0 || builder->established || side == builder->sides)
        return true;
    CLEANUP(findings_free) struct findings findings = {};
    const struct driver *driver = driver_for(side->connection);
    if (driver->capture == NULL)
        return error_refuse(error, "Name PostgreSQL databases.",
                            "the %s cannot be a source, as --both-ways needs", side->alias);
    struct endpoint peer = {.connection = side->connection,
                            .instance = home_instance(builder->home),
                            .group = side->group};
    driver->check(&peer, NULL, &findings);
    return findings_pass(&findings, error) ||
           error_wrap(error, "with --both-ways, the %s is a source too", side->alias);
}

static bool build(struct builder *builder, struct error *error) {
    struct home *home = builder->home;
    struct side *source = &builder->sides[0];
    bool other_role = false, moved = false;
    if (!check_role(builder, &other_role, error))
        return false;
    probe_all(builder);
    if (!for_each_side(builder, check_reached, error) ||
        (source->connection != NULL && !settle_tables(builder, error)))
        return false;
    if (!for_each_side(builder, check_distinct, error) ||
        !for_each_side(builder, check_peer, error))
        return false;
    for (size_t i = 0; i < COUNT_OF(builder->sides); i++)
        moved |= builder->sides[i].moved;
    /* A first start that was cut short may have left a slot where this one will not look. */
    if (!builder->established && (other_role || moved) &&
        (!process_stop_all(home, error) || !removal_of_all(home, true, error)))
        return false;
    return registry_set(home, ROLE_SETTING, builder->blueprint->role, error) &&
           for_each_side(builder, store_login, error) &&
           write_file(builder, &manager_template, buffer_text(&builder->blueprint->link), error) &&
           add_groups(builder, error) && (!builder->changed || process_stop_all(home, error));
}

/* The command line that a service still has must not send changes the old way again. */
static bool resume_reversed(const struct blueprint *blueprint, struct home *home,
                            struct error *error) {
    const char *first = blueprint->source, *second = blueprint->target;
    if (is_stored(home, "source", first) && is_stored(home, "target", second))
        fputs("strait: since \"strait cutover --reverse\", changes flow from TARGET to SOURCE\n",
              stderr);
    else if (!is_stored(home, "source", second) || !is_stored(home, "target", first))
        return error_refuse(
            error, "Give them as they were first given, or run \"strait manager\".",
            "%s replicates back after a cutover, between other databases than these",
            home_folder(home));
    return true;
}

bool blueprint_apply(struct blueprint *blueprint, struct home *home, struct error *error) {
    if (!reversal_complete(home, error))
        return false;
    if (reversal_is_in_force(home))
        return resume_reversed(blueprint, home, error);
    struct builder builder = {
        .blueprint = blueprint,
        .home = home,
        .established = blueprint_is_established(home),
        .sides = {{.alias = "source", .group = EXTRACT_NAME, .connection = blueprint->source},
                  {.alias = "target", .group = REPLICAT_NAME, .connection = blueprint->target}},
    };
    for (size_t place = 3; place <= blueprint->peer_count; place++)
        builder.sides[place - 1] =
            (struct side){.alias = arena_printf(&builder.arena, "peer%zu", place),
                          .group = replicat_between(&builder.arena, 1, place),
                          .connection = blueprint->peers[place - 1]};
    bool built = build(&builder, error);
    arena_free(&builder.arena);
    for (size_t i = 0; i < COUNT_OF(builder.sides); i++)
        buffer_free(&builder.sides[i].description);
    return built;
}
