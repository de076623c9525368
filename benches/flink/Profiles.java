import java.io.File;
import java.util.HexFormat;
import java.util.Map;
import org.apache.flink.api.common.functions.OpenContext;
import org.apache.flink.api.common.functions.RichMapFunction;
import org.apache.flink.api.common.state.ValueState;
import org.apache.flink.api.common.state.ValueStateDescriptor;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.streaming.api.datastream.DataStream;

/** The job of ../checkpoints/src/profiles.rs, on RocksDB. Its sizes are the system properties `users`, `visits`, `hot` and `mebibytes`. */
final class Profiles {
    static final long USERS = Long.getLong("users", 0);
    static final long VISITS = Long.getLong("visits", 0);
    private static final long HOT_PERCENT = Long.getLong("hot", 0);

    static Map<String, String> settings(File folder) {
        return Map.of(
                "state.backend.type", "rocksdb",
                "state.backend.rocksdb.localdir", new File(folder, "state").getAbsolutePath(),
                "state.backend.rocksdb.use-bloom-filter", "true",
                "state.backend.rocksdb.memory.partitioned-index-filters", "true",
                // With the default of 64 MB, one block of a write buffer is over its share of so little memory, and is flushed at once.
                "state.backend.rocksdb.writebuffer.size", "8m",
                "taskmanager.memory.managed.size", Long.getLong("mebibytes", 64) + "m",
                "execution.checkpointing.dir", new File(folder, "checkpoints").toURI().toString(),
                "execution.checkpointing.incremental", "true",
                "execution.checkpointing.interval", "10s");
    }

    static void build(DataStream<Long> range) {
        range.map(Profiles::userOf, Types.LONG)
                .keyBy(user -> user, Types.LONG)
                .map(new Visit())
                .sinkTo(new Digest<>(value -> value));
    }

    private static long userOf(long index) {
        if (index < USERS) {
            return index;
        }
        long random = Workloads.mix(index);
        boolean isHot = (random >>> 40) % 100 < HOT_PERCENT;
        return isHot ? Long.remainderUnsigned(random, USERS / 100) * 100 : Long.remainderUnsigned(random, USERS);
    }

    private static final class Visit extends RichMapFunction<Long, Long> {
        private transient ValueState<Tuple2<Long, String>> profiles;

        @Override
        public void open(OpenContext context) {
            profiles = getRuntimeContext().getState(new ValueStateDescriptor<>("profile", Types.TUPLE(Types.LONG, Types.STRING)));
        }

        @Override
        public Long map(Long user) throws Exception {
            Tuple2<Long, String> profile = profiles.value();
            if (profile == null) {
                StringBuilder token = new StringBuilder(96);
                for (int part = 0; part < 6; part++) {
                    token.append(HexFormat.of().toHexDigits(Workloads.mix(6 * user + part)));
                }
                profile = Tuple2.of(0L, token.toString());
            }
            profile.f0++;
            profiles.update(profile);
            return profile.f0 + profile.f1.charAt(95);
        }
    }
}
