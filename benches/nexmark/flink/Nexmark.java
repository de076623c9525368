import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.Map;
import java.util.Set;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.table.annotation.DataTypeHint;
import org.apache.flink.table.api.EnvironmentSettings;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;
import org.apache.flink.table.api.TableResult;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.functions.ScalarFunction;

/**
 * Runs a query for each line of its input, which has these fields between tabs: the name, the count of events, a folder
 * for files, `True` for a check, and the SQL. It answers each with a line of the digest, the seconds by the clock and of
 * CPU, and `updates` or `upserts` if it changed rows that it had given. After `upserts` the digest means nothing.
 */
public final class Nexmark {
    private static final Map<String, String> SETTINGS = Map.of(
            "pipeline.object-reuse", "true",
            "state.backend.type", "hashmap",
            "table.local-time-zone", "UTC",
            "rest.address", "127.0.0.1",
            "rest.bind-address", "127.0.0.1",
            "jobmanager.rpc.address", "127.0.0.1",
            "jobmanager.bind-host", "127.0.0.1",
            "taskmanager.host", "127.0.0.1",
            "taskmanager.bind-host", "127.0.0.1");

    /** Flink then gathers records before it updates a result, and begins aggregates before the exchange. */
    private static final Map<String, String> MINI_BATCHES = Map.of(
            "table.exec.mini-batch.enabled", "true",
            "table.exec.mini-batch.allow-latency", "2 s",
            "table.exec.mini-batch.size", "50000");

    /** The queries that update aggregates or rankings, and q5. Mini-batches gain nothing in q7, q18 or q20. */
    private static final Set<String> IN_MINI_BATCHES = Set.of("q4", "q5", "q9", "q15", "q16", "q17", "q19");

    private static final String[] TABLES = {
        """
        create table event (
            kind int,
            person row<id bigint, name string, email string, credit_card string, city string, state string, extra string>,
            auction row<id bigint, item string, description string, initial_bid bigint, reserve bigint, expires timestamp(3),
                seller bigint, category bigint, extra string>,
            bid row<auction bigint, bidder bigint, price bigint, channel string, url string, extra string>,
            ts timestamp(3),
            watermark for ts as ts - interval '4' second
        ) with ('connector' = 'nexmark')""",
        "create table side (id bigint, label string) with ('connector' = 'nexmark')",
        "create view person as select e.person.id, e.person.name, e.person.city, e.person.state, ts from event e where kind = 0",
        """
        create view auction as select e.auction.id, e.auction.item, e.auction.description, e.auction.initial_bid,
            e.auction.reserve, ts, e.auction.expires, e.auction.seller, e.auction.category, e.auction.extra
        from event e where kind = 1""",
        """
        create view bid as select e.bid.auction, e.bid.bidder, e.bid.price, e.bid.channel, e.bid.url, ts, e.bid.extra
        from event e where kind = 2""",
        "create view arriving_bid as select *, proctime() as arrival from bid",
    };

    private static final String FILES = """
        create table files (auction bigint, bidder bigint, price bigint, ts timestamp(3), extra string, dt string, hm string)
        partitioned by (dt, hm) with ('connector' = 'filesystem', 'format' = 'csv', 'path' = '%s')""";

    public static final class CountC extends ScalarFunction {
        public long eval(@DataTypeHint(value = "STRING", bridgedTo = StringData.class) StringData text) {
            long count = 0;
            for (byte letter : text.toBytes()) {
                count += letter == 'c' ? 1 : 0;
            }
            return count;
        }
    }

    public static void main(String[] args) throws Exception {
        var input = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = input.readLine()) != null; ) {
            String[] fields = line.split("\t");
            var run = Tables.Run.current = new Tables.Run(Long.parseLong(fields[1]), Boolean.parseBoolean(fields[3]));
            System.gc();
            start(fields[0], fields[4], fields[2], args[0]).getJobClient().orElseThrow().getJobExecutionResult().get();
            double seconds = (System.nanoTime() - run.began) / 1e9;
            double cpuSeconds = (cpuNanos() - run.cpuBefore) / 1e9;
            String note = !run.gaveUpdates ? "" : run.takesRetractions ? " updates" : " upserts";
            System.out.println(run.rows + " " + run.sum + " " + seconds + " " + cpuSeconds + note);
        }
    }

    static long cpuNanos() {
        return ProcessHandle.current().info().totalCpuDuration().orElseThrow().toNanos();
    }

    private static TableResult start(String name, String query, String folder, String parallelism) {
        Configuration settings = Configuration.fromMap(SETTINGS);
        settings.setString("parallelism.default", parallelism);
        if (IN_MINI_BATCHES.contains(name)) {
            MINI_BATCHES.forEach(settings::setString);
        }
        var tables = TableEnvironment.create(EnvironmentSettings.newInstance().inStreamingMode().withConfiguration(settings).build());
        tables.createTemporarySystemFunction("count_c", CountC.class);
        for (String table : TABLES) {
            tables.executeSql(table);
        }
        if (name.equals("q10")) {
            tables.executeSql(FILES.formatted(folder));
            return tables.sqlQuery(query).executeInsert("files");
        }
        return tables.sqlQuery(query).executeInsert(TableDescriptor.forConnector("nexmark").build());
    }
}
