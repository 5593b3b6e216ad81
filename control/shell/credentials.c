/* The credential store's commands. */
#include "control/home/credentials.h"

#include "control/home/report.h"
#include "control/shell/command.h"

#include <stdio.h>
#include <strings.h>
#include <unistd.h>

bool command_add_store(struct line *line, struct error *error) {
    if (!line_end(line, error) || !credentials_create(line->home, error))
        return false;
    puts("Credential store created.");
    return true;
}

/* user, or user@database. With a database, the whole word is still the default alias. */
static bool read_credential(struct line *line, struct credential *credential, struct error *error) {
    if (!line_expect(line, "USER", error) ||
        !line_word(line, "a user's name", &credential->alias, error))
        return false;
    char *user = arena_text(&line->arena, credential->alias);
    credential->user = strsep(&user, "@");
    credential->database = user;
    for (bool read = true; !line_at_end(line);) {
        if (line_accept(line, "PASSWORD"))
            read = line_word(line, "a password", &credential->password, error);
        else if (line_accept(line, "ALIAS"))
            read = line_word(line, "an alias", &credential->alias, error);
        else if (line_accept(line, "DOMAIN"))
            read = line_word(line, "a domain", &credential->domain, error);
        else if (!line_accept(line, "NOPASSWORD"))
            read = line_expected(line, "PASSWORD, ALIAS or DOMAIN", error);
        if (!read)
            return false;
    }
    return true;
}

bool command_alter_store(struct line *line, struct error *error) {
    bool adding = line_accept(line, "ADD");
    bool deleting = !adding && line_accept(line, "DELETE");
    if (!adding && !deleting && !line_accept(line, "REPLACE"))
        return line_expected(line, "ADD, REPLACE or DELETE", error);
    struct credential given = {}, stored;
    if (!read_credential(line, &given, error))
        return false;
    bool exists =
        credentials_find(line->home, given.domain, given.alias, &line->arena, &stored, error);
    if (!exists && (!adding || error->code != ERROR_MISSING))
        return false;
    if (exists && adding)
        return error_refuse(error, "Use REPLACE USER to change it.", "alias %s already exists",
                            given.alias);
    if (exists && given.database == NULL)
        given.database = stored.database;
    if (!deleting && given.password == NULL && line->session->interactive)
        given.password = getpass("Password: ");
    if (deleting ? !credentials_delete(line->home, given.domain, given.alias, error)
                 : !credentials_put(line->home, &given, error))
        return false;
    puts("Credential store altered.");
    return true;
}

static void print_credential(const struct credential *credential) {
    printf("\n  Alias: %s\n", credential->alias);
    if (credential->user != NULL)
        printf("  Userid: %s\n", credential->user);
    if (credential->database != NULL) {
        AUTO_BUFFER database = {};
        report_mask(credential->database, &database);
        printf("  Database: %s\n", buffer_text(&database));
    }
}

bool command_info_store(struct line *line, struct error *error) {
    const char *wanted = NULL, *domain = "";
    AUTO_FREE struct credential *credentials = NULL;
    size_t count = 0;
    if ((line_accept(line, "DOMAIN") && !line_word(line, "a domain", &wanted, error)) ||
        !line_end(line, error) ||
        !credentials_list(line->home, &line->arena, &credentials, &count, error))
        return false;
    puts("Reading from credential store:");
    for (size_t i = 0; i < count; i++) {
        if (wanted != NULL && strcasecmp(wanted, credentials[i].domain) != 0)
            continue;
        if (strcasecmp(domain, credentials[i].domain) != 0)
            printf("\nDomain: %s\n", credentials[i].domain);
        domain = credentials[i].domain;
        print_credential(&credentials[i]);
    }
    if (*domain == '\0')
        puts("\nNo credentials found.");
    return true;
}

bool command_delete_store(struct line *line, struct error *error) {
    if (!line_end(line, error))
        return false;
    if (!session_confirm(line, "Delete every login in the credential store"))
        return true;
    if (!credentials_delete_all(line->home, error))
        return false;
    puts("Credential store deleted.");
    return true;
}
