#include "client/app/declare_collect.h"

#include "base/status_macros.h"
#include "client/collect/collect.h"

namespace memd {

void DeclareCollect(CommandTable& table) {
  auto& options = table.New<CollectOptions>();
  auto& times = table.New<QueryFlags>();
  CLI::App& collect = table.Add({Job::kExport, "collect", "Copy the history of many daemons into ClickHouse"},
                                [&table, &options, &times]() -> absl::StatusOr<int> {
                                  ASSIGN_OR_RETURN(const v1::QueryRequest query, MakeQuery(times, absl::Now()));
                                  options.since = query.since();
                                  return ExitStatusOf(Collect(options, table.console()));
                                });
  collect.footer("Credentials come from CLICKHOUSE_USER and CLICKHOUSE_PASSWORD.");
  collect.add_option("--clickhouse", options.clickhouse, "ClickHouse's HTTP interface, as in http://clickhouse:8123")
      ->type_name("URL")
      ->required();
  collect.add_option("--table", options.table, "The table to write to (default: memd.windows)")->type_name("NAME");
  collect.add_option("--shard", options.shard, "Collect only part I of N of the targets, as in 0/4 to 3/4")
      ->type_name("I/N");
  collect.add_option("--since", times.since, "Leave out older windows (default: take all that are kept)")
      ->type_name("TIME");
  const auto set_interval = [&options](absl::Duration interval) { options.interval = interval; };
  AddLength(collect, "--interval", set_interval, "How long to wait between rounds (default: 10s)");
  collect.add_flag("--once", options.once, "Stop once all the stored windows have been copied");
  AddAddressOption(collect, "--http", options.http, "Serve the collector's own /metrics at this address");
  AddLimit(collect, options.max_functions, "a window's 200 costliest by function");
  AddTarget(collect, options.daemons.targets, "A daemon; repeat it for more");
  AddOtherHosts(collect, options.daemons);
}

}  // namespace memd
