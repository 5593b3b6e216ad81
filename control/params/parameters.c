/* Every parameter, declared once. Parsing, spelling hints and docs/parameters.md come from here. */
#include "control/params/grammar.h"

#define CONFIG(field) offsetof(struct config, field)

// clang-format off
const struct keyword parameters[] = {
    /* Groups and logins */
    {"EXTRACT", read_group_name, .scopes = IN_EXTRACT, .syntax = "group",
     .help = "Names an Extract or a pump"},
    {"REPLICAT", read_group_name, .scopes = IN_REPLICAT, .syntax = "group",
     .help = "Names a Replicat"},
    {"SOURCEDB TARGETDB", read_database, .scopes = IN_GROUPS | IN_MANAGER,
     .syntax = "database [, USERID ... | USERIDALIAS ...]",
     .help = "The database: a DSN, a service, or a libpq URI or connection string"},
    {"USERID", read_user, .scopes = IN_GROUPS | IN_MANAGER, .syntax = "user [, PASSWORD password]",
     .help = "The role to log in as"},
    {"USERIDALIAS", read_alias, .scopes = IN_GROUPS | IN_MANAGER,
     .syntax = "alias [DOMAIN domain]", .help = "Takes role and password from the credential store"},
    {"SETENV", read_environment, .scopes = IN_ANY, .syntax = "(NAME = \"value\")",
     .help = "Sets an environment variable, such as ODBCINI or PGSSLMODE"},
    {"CHECKPOINTTABLE", read_table, CONFIG(checkpoint_table), .scopes = IN_ANY, .syntax = "table",
     .help = "In GLOBALS: the checkpoint table for ggsci commands that name none"},

    /* Manager */
    {"PORT", read_number, CONFIG(manager.port), 1, UINT16_MAX, .scopes = IN_MANAGER, .syntax = "n",
     .help = "The port on which this home accepts pumps that have its key; 7809 by default"},
    {"LINK", read_options, CONFIG(manager.link), .options = link_options, .scopes = IN_MANAGER,
     .syntax = "[TCP | QUIC] [, KEYFILE path] [, LISTEN address] "
               "[, DPDK 'device', IP address/prefix [, GATEWAY address] [, VLAN n] [, QUEUES n]] "
               "[, MTU n] [, MAXMBITS n]",
     .help = "How this home's pumps and collectors reach other hosts"},
    {"AUTOSTART", read_autostart, .scopes = IN_MANAGER, .syntax = "ER | EXTRACT | REPLICAT groups",
     .help = "Starts these groups when the Manager starts"},
    {"AUTORESTART", read_autorestart, .scopes = IN_MANAGER,
     .syntax = "ER | EXTRACT | REPLICAT groups [, RETRIES n] [, WAITMINUTES n | WAITSECONDS n] "
               "[, RESETMINUTES n | RESETSECONDS n]",
     .help = "Restarts these groups when they abend; by default 2 retries, 2 minutes apart, "
             "counted over 120 minutes"},
    {"PURGEOLDEXTRACTS", read_purge, .scopes = IN_MANAGER | IN_GROUPS,
     .syntax = "trails [, USECHECKPOINTS] [, MINKEEPDAYS n | MINKEEPHOURS n | MINKEEPMINUTES n | "
               "MINKEEPSECONDS n | MINKEEPFILES n] [, FREQUENCYMINUTES n]",
     .help = "In the Manager's file, removes trail files that every reader has passed"},
    {"ACCESSRULE", read_access_rule, .scopes = IN_MANAGER,
     .syntax = "[, PROG name] [, IPADDR address] [, PRI n], ALLOW | DENY",
     .help = "Which hosts' pumps may connect"},
    {"LAGREPORTMINUTES LAGREPORTHOURS LAGREPORTSECONDS", read_time, CONFIG(manager.lag_report),
     .scopes = IN_MANAGER, .syntax = "n", .help = "How often lag is checked"},
    {"LAGINFOMINUTES LAGINFOHOURS LAGINFOSECONDS", read_time, CONFIG(manager.lag_info),
     .scopes = IN_MANAGER, .syntax = "n", .help = "The lag that is logged as information"},
    {"LAGCRITICALMINUTES LAGCRITICALHOURS LAGCRITICALSECONDS", read_time,
     CONFIG(manager.lag_critical), .scopes = IN_MANAGER, .syntax = "n",
     .help = "The lag that is logged as a warning"},
    {"LOWDISKMB", read_megabytes, CONFIG(manager.low_disk), 0, 100000000, .scopes = IN_MANAGER,
     .syntax = "n", .help = "The free space under which the trails' disk is low; 1024 by default"},
    {"ALERTCOMMAND", read_word, CONFIG(manager.alert_command), .scopes = IN_MANAGER,
     .syntax = "'command'",
     .help = "Runs on an abend, critical lag, a long transaction or low disk, with the event as "
             "JSON on standard input"},
    {"HTTP", read_http, .scopes = IN_MANAGER,
     .syntax = "OFF | [ADDRESS address] [, PORT n] [, CERTFILE path, KEYFILE path]",
     .help = "Where metrics, the page and the API are served; by default on a free port of "
             "127.0.0.1, from 9780. An address that is not loopback needs the certificate"},

    /* Schema changes */
    {"DDL", read_ddl, .scopes = IN_GROUPS,
     .syntax = "[INCLUDE | EXCLUDE [ALL | MAPPED | OTHER] [OPTYPE verb] [OBJTYPE 'type'] "
               "[OBJNAME name] [INSTR 'text']]...",
     .help = "Has an Extract capture DDL and sequences; in either group, chooses the statements"},
    {"DDLERROR", read_ddl_error, .scopes = IN_GROUPS,
     .syntax = "DEFAULT | sqlstate, ABEND | IGNORE [RETRYOP [MAXRETRIES n]] "
               "[INCLUDE ... | EXCLUDE ...]",
     .help = "What a Replicat does about DDL that fails"},
    {"SEQUENCE", read_sequences, .scopes = IN_EXTRACT, .syntax = "sequences;",
     .help = "Follows sequences without DDL: all but those of tables that are left out"},
    {"DDLOPTIONS", pass_rest, .scopes = IN_GROUPS,
     NEEDLESS("new tables are always captured, under the source's search_path")},

    /* Extract */
    {"EXTTRAIL", read_trail, .scopes = IN_GROUPS, .syntax = "trail [, MEGABYTES n]",
     .help = "The local trail for the TABLE lines after it"},
    {"RMTHOST", read_remote_host, .scopes = IN_EXTRACT, .syntax = "host [, MGRPORT n]",
     .help = "The host of the remote trails after it"},
    {"RMTTRAIL", read_trail, .scopes = IN_EXTRACT, .syntax = "trail [, MEGABYTES n]",
     .help = "The remote trail for the TABLE lines after it"},
    {"TABLE", read_rule, .scopes = IN_EXTRACT, .syntax = "tables [, clause]...;",
     .help = "Captures or forwards these tables"},
    {"TABLEEXCLUDE", read_exclusion, .scopes = IN_EXTRACT, .syntax = "tables",
     .help = "Leaves these tables out of the trail named before it, or of all if none is"},
    {"PASSTHRU NOPASSTHRU", read_flag, CONFIG(extract.pass_through), .scopes = IN_EXTRACT,
     .help = "A pump forwards frames without opening them"},
    {"COMPRESSIONLEVEL", read_number, CONFIG(extract.compression), -7, 19, .scopes = IN_EXTRACT,
     .syntax = "n", .help = "The trail's zstd level; 1 by default"},
    {"ENCRYPTTRAIL NOENCRYPTTRAIL", read_encryption, CONFIG(extract.encrypt), .scopes = IN_EXTRACT,
     .syntax = "[AES128 | AES192 | AES256]",
     .help = "An Extract encrypts its trails, always with AES-256; a pump forwards only such"},
    {"INITIALLOAD", read_initial_load, .scopes = IN_EXTRACT,
     .syntax = "[PARALLELISM n] [, BUDGETMB n] [, RATEMB n] [, PGDUMP path]",
     .help = "The first start copies schema and rows through the trail on n connections "
             "(half the CPUs, from 2 to 8), pausing while BUDGETMB (1024) are unapplied"},
    {"WARNLONGTRANS", read_long_transactions, .scopes = IN_EXTRACT,
     .syntax = "time [, CHECKINTERVAL time]",
     .help = "Warns of source transactions open this long; by default 1h, checked every 5m"},
    {"SOURCEISTABLE", read_flag, CONFIG(extract.source_is_table), .scopes = IN_EXTRACT,
     .help = "Copies the tables once, creating those that the target lacks, and stops"},
    {"EXTFILE", read_trail, .scopes = IN_GROUPS, .syntax = "file", .help = "The local files of a one-time load, written or read"},
    {"RMTFILE", read_trail, .scopes = IN_EXTRACT, .syntax = "file", .help = "The remote files of a one-time load"},
    {"RMTTASK", read_remote_task, .scopes = IN_EXTRACT, .syntax = "REPLICAT, GROUP group",
     .help = "Sends a one-time load to that Replicat, which its Manager starts"},

    /* Replicat */
    {"MAP", read_rule, .scopes = IN_GROUPS, .syntax = "tables, TARGET tables [, clause]...;",
     .help = "Applies these tables. Every MAP that matches a table applies"},
    {"MAPEXCLUDE", read_exclusion, .scopes = IN_GROUPS, .syntax = "tables",
     .help = "Leaves these tables out"},
    {"COMMIT_WAIT", read_commit_wait, .scopes = IN_REPLICAT, .syntax = "WAIT | NOWAIT",
     .help = "Whether each target commit waits for its flush, as by default. Nothing is lost "
             "either way: only flushed commits count for purging and `strait wait`"},
    {"BATCHSQL NOBATCHSQL", read_batching, .scopes = IN_REPLICAT, .syntax = "[BATCHMB n]",
     .help = "Applies in set-based batches of up to BATCHMB (32), the default; or row by row"},
    {"GROUPTRANSOPS", read_number, CONFIG(replicat.group_operations), .least = 1,
     .scopes = IN_GROUPS, .syntax = "n",
     .help = "A Replicat commits once a batch of whole transactions has this many changes"},
    {"LOADPARALLELISM", read_number, CONFIG(replicat.load_parallelism), 1, 64,
     .scopes = IN_REPLICAT, .syntax = "n", .help = "Connections that apply an initial load (one for each CPU, from 2 to 8)"},
    {"MAXTRANSOPS", read_number, CONFIG(replicat.max_operations), .least = 1,
     .scopes = IN_REPLICAT, .syntax = "n",
     .help = "Commits a larger source transaction in parts of n changes, which readers can see"},
    {"APPLY_PARALLELISM", read_number, CONFIG(replicat.parallelism), 1, 64, .scopes = IN_REPLICAT,
     .syntax = "n",
     .help = "Applies a backlog on n connections (2), and commits in source order; see "
             "parallel-apply.md"},
    {"SPECIALRUN", read_flag, CONFIG(replicat.special_run), .scopes = IN_REPLICAT,
     .help = "Applies its input to the end, and stops"},
    {"REPERROR", read_error_rule, .scopes = IN_REPLICAT, .syntax = "(DEFAULT | code, action)",
     .help = "What to do about a change that the target refuses; see errors.md"},
    {"HANDLECOLLISIONS NOHANDLECOLLISIONS", SWITCH(handle_collisions), .scopes = IN_REPLICAT,
     .help = "A duplicate insert overwrites, a missing delete is ignored, and a missing update "
             "inserts"},
    {"INSERTMISSINGUPDATES NOINSERTMISSINGUPDATES", SWITCH(insert_missing_updates),
     .scopes = IN_REPLICAT,
     .help = "An update that finds no row inserts it"},
    {"OVERRIDEDUPS NOOVERRIDEDUPS", SWITCH(update_inserts), .scopes = IN_REPLICAT,
     .help = "The same as UPDATEINSERTS"},
    {"UPDATEINSERTS NOUPDATEINSERTS", SWITCH(update_inserts), .scopes = IN_REPLICAT,
     .help = "An insert that finds its row updates it"},

    /* Extract and Replicat */
    {"IGNOREINSERTS GETINSERTS", SWITCH(ignore_inserts), .scopes = IN_GROUPS,
     .help = "Leaves out inserts and loaded rows, or takes them (the default)"},
    {"IGNOREUPDATES GETUPDATES", SWITCH(ignore_updates), .scopes = IN_GROUPS,
     .help = "The same for updates"},
    {"IGNOREDELETES GETDELETES", SWITCH(ignore_deletes), .scopes = IN_GROUPS,
     .help = "The same for deletes"},
    {"IGNORETRUNCATES GETTRUNCATES", SWITCH(ignore_truncates), .scopes = IN_GROUPS,
     .help = "The same for truncates"},
    {"GETUPDATEBEFORES IGNOREUPDATEBEFORES", SWITCH(update_befores), .scopes = IN_GROUPS,
     .help = "An Extract captures whole old rows. With INSERTALLRECORDS, the old row of an "
             "update is inserted too"},
    {"INSERTALLRECORDS NOINSERTALLRECORDS", SWITCH(insert_all), .scopes = IN_GROUPS,
     .help = "Every change becomes a new row"},
    {"INSERTUPDATES NOINSERTUPDATES", SWITCH(insert_updates), .scopes = IN_GROUPS,
     .help = "An update becomes an insert"},
    {"INSERTDELETES NOINSERTDELETES", SWITCH(insert_deletes), .scopes = IN_GROUPS,
     .help = "A delete becomes an insert"},
    {"UPDATEDELETES NOUPDATEDELETES", SWITCH(update_deletes), .scopes = IN_GROUPS,
     .help = "A delete becomes an update"},
    {"LATESTWINS", read_latest_wins, .scopes = IN_GROUPS, .syntax = "[PEER i OF n] [, AFTER group]",
     .help = "An Extract stamps each change, and a Replicat keeps the latest; see two-way.md"},
    {"GETREPLICATES IGNOREREPLICATES", read_replicates, .scopes = IN_GROUPS,
     .help = "An Extract captures what was replicated to its source (the default), or leaves it "
             "out; see topologies.md"},
    {"TRANLOGOPTIONS", read_tuning, .options = capture_options,
     .syntax = "EXCLUDETAG tag | EXCLUDETAG + | FILTERTABLE table",
     .help = "Leaves out what the Replicats with that tag, or all Replicats, have applied. Other "
             "options have no effect"},
    {"DBOPTIONS", read_tuning, .options = database_options,
     .syntax = "SETTAG tag",
     .help = "A Replicat's tag, in hexadecimal; 00 by default. Other options have no effect"},
    {"EXCLUDEWILDCARDOBJECTSONLY", read_wildcards_only, .scopes = IN_GROUPS,
     .help = "Exclusions spare a table that a TABLE or MAP line names without wildcards"},
    {"REPORTCOUNT", read_report_count, .scopes = IN_GROUPS,
     .syntax = "[EVERY] n RECORDS | SECONDS | MINUTES | HOURS [, RATE]",
     .help = "Writes the count of records to the report"},
    {"DISCARDFILE NODISCARDFILE", read_discard_file, .scopes = IN_GROUPS,
     .syntax = "[path] [, APPEND | PURGE] [, MEGABYTES n | MAXBYTES n]",
     .help = "Where rows that could not be applied are written; by default dirrpt/GROUP.dsc, "
             "up to 50 MB. A full file abends the group"},
    {"END", read_end, .scopes = IN_GROUPS, .syntax = "RUNTIME",
     .help = "Stops on passing the moment at which the group started"},

    /* Accepted with a notice */
    {"SOURCEDEFS TARGETDEFS ASSUMETARGETDEFS DEFSFILE USE_TRAILDEFS NO_USE_TRAILDEFS", pass_rest,
     NEEDLESS("trails describe themselves")},
    {"LOGALLSUPCOLS NOLOGALLSUPCOLS UPDATERECORDFORMAT COMPRESSUPDATES NOCOMPRESSUPDATES "
     "COMPRESSDELETES NOCOMPRESSDELETES FETCHOPTIONS GETUPDATEAFTERS", pass_rest,
     NEEDLESS("a table's replica identity decides which columns a change carries")},
    {"SOURCECATALOG", pass_rest, NEEDLESS("a group reads one database")},
    {"NUMFILES ALLOCFILES BR CACHEMGR TRANSMEMORY LOBMEMORY MAXSQLSTATEMENTS FUNCTIONSTACKSIZE "
     "MAXDISCARDRECS MAXFETCHSTATEMENTS MAXGROUPS THREADOPTIONS", pass_rest,
     NEEDLESS("memory is bounded without it")},
    {"EOFDELAY EOFDELAYCSECS FLUSHSECS FLUSHCSECS CHECKPOINTSECS CHECKMINUTES RETRYDELAY "
     "BOOTDELAYMINUTES STARTUPVALIDATIONDELAY STARTUPVALIDATIONDELAYCSECS TRANSACTIONTIMEOUT",
     pass_rest, NEEDLESS("each stage acts as soon as it has work")},
    {"DYNAMICPORTLIST DYNAMICPORTREASSIGNDELAY RMTHOSTOPTIONS TCPSOURCETIMER NOTCPSOURCETIMER "
     "USEIPV4 USEIPV6", pass_rest, NEEDLESS("one encrypted link on the Manager's PORT serves all")},
    {"DYNAMICRESOLUTION NODYNAMICRESOLUTION WILDCARDRESOLVE ALLOWDUPTARGETMAP", pass_rest,
     NEEDLESS("each table is matched against every rule when it is first met")},
    {"ALLOWNOOPUPDATES NOALLOWNOOPUPDATES APPLYNOOPUPDATES NOAPPLYNOOPUPDATES BINARYCHARS "
     "NOTRIMSPACES NOTRIMVARSPACES NOSPACESTONULL CHARSETCONVERSION", pass_rest,
     NEEDLESS("values and updates are applied as they are")},
    {"MAP_PARALLELISM MIN_APPLY_PARALLELISM MAX_APPLY_PARALLELISM SPLIT_TRANS_RECS "
     "LOOK_AHEAD_TRANSACTIONS CHUNK_SIZE COMMIT_SERIALIZATION BULKLOAD INSERTAPPEND "
     "NOINSERTAPPEND DYNSQL NODYNSQL", pass_rest, NEEDLESS("Replicat plans its own batches")},
    {"REPORT REPORTROLLOVER STATOPTIONS ROLLOVER WARNRATE DOWNREPORTMINUTES "
     "DOWNREPORTHOURS DOWNCRITICAL UPREPORTMINUTES UPREPORTHOURS SYSLOG LIST NOLIST CMDTRACE "
     "TRACE TRACE2 SHOWSYNTAX GETENV", pass_rest,
     NEEDLESS("reports and logs have fixed contents, and rotate by size")},
    {"DISCARDROLLOVER", pass_rest, NEEDLESS("DISCARDFILE with PURGE begins a new file at each start")},
    {"ALLOWNONVALIDATEDKEYS NOALLOWNONVALIDATEDKEYS ALLOWINVISIBLEINDEXKEYS ALLOWLARGEFLOAT "
     "CHECKSEQUENCEVALUE NOCHECKSEQUENCEVALUE CONVERTUCS2CLOBS ENABLECATALOGNAMES "
     "MAPINVISIBLECOLUMNS REPFETCHEDCOLOPTIONS USEDEDICATEDCOORDINATIONTHREAD VARWIDTHNCHAR "
     "NOVARWIDTHNCHAR NOUSERID SESSIONCHARSET", pass_rest, NEEDLESS("it is for other databases")},
    {"PURGEDDLHISTORY PURGEDDLHISTORYALT PURGEMARKERHISTORY PURGEOLDTASKS PURGEOLDHISTORY",
     pass_rest, NEEDLESS("there is no such history to purge")},
    {"GGSCHEMA HEARTBEATTABLE ENABLE_HEARTBEAT_TABLE DISABLE_HEARTBEAT_TABLE "
     "DDLTABLE MARKERTABLE", pass_rest, NEEDLESS("what Strait keeps is in the schema strait")},
    {"ENABLEMONITORING ENABLEMONITORAGENT MGRSERVNAME ALLOWOUTPUTDIR CREDENTIALSTORELOCATION "
     "WALLETLOCATION OUTPUTFILEUMASK TRAIL_SEQLEN_9D USEANSISQLQUOTES RECOVERYOPTIONS "
     "DECRYPTTRAIL GETAPPLOPS PASSTHRUMESSAGES NOPASSTHRUMESSAGES", pass_rest,
     NEEDLESS("Strait has one way to do this")},

    /* They would change the data */
    {"DDLSUBST", pass_rest, .scopes = IN_GROUPS,
     UNAVAILABLE("rename with MAP, or leave the statement out with DDL EXCLUDE")},
    {"IGNOREAPPLOPS", .scopes = IN_GROUPS,
     UNAVAILABLE("capture always takes the application's changes")},
    {"SQLEXEC", pass_rest, .scopes = IN_GROUPS, UNAVAILABLE("run the statement with psql")},
    {"BEGIN", pass_rest, .scopes = IN_GROUPS, UNAVAILABLE("position the group with ALTER")},
    {"EXCLUDETAG INCLUDETAG", pass_rest, .scopes = IN_GROUPS,
     UNAVAILABLE("use TRANLOGOPTIONS EXCLUDETAG in the Extract")},
    {"CHECKPARAMS", UNAVAILABLE("use strait check")},
    {"SCHEMAEXCLUDE CATALOGEXCLUDE", pass_rest, .scopes = IN_GROUPS,
     UNAVAILABLE("use TABLEEXCLUDE or MAPEXCLUDE")},
    {"COLMATCH IGNOREUPDATEAFTERS TRIMSPACES TRIMVARSPACES SPACESTONULL REPLACEBADCHAR "
     "REPLACEBADNUM SOURCECHARSET CHARSET CHARMAP SOURCETIMEZONE NOUSEANSISQLQUOTES "
     "TRAILCHARSET PRESERVETARGETTIMEZONE", pass_rest,
     UNAVAILABLE("change values with COLMAP")},
    {"FILTERDUPS RESTARTCOLLISIONS NORESTARTCOLLISIONS", pass_rest,
     .scopes = IN_REPLICAT, UNAVAILABLE("use HANDLECOLLISIONS")},
    {"DEFERAPPLYINTERVAL", pass_rest, .scopes = IN_REPLICAT,
     UNAVAILABLE("changes are applied as they arrive")},
    {"CUSEREXIT VAM", pass_rest, REFUSED("Strait loads no outside code")},
    {"FORMATASCII FORMATSQL FORMATXML OUTPUTFORMAT GENLOADFILES", pass_rest,
     REFUSED("trails have one format; logdump prints it as JSON")},
    {},
};
// clang-format on
