import java.io.Serializable;
import java.util.Collection;
import java.util.List;
import java.util.Set;
import java.util.stream.IntStream;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.typeinfo.TypeInformation;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.connector.sink2.Sink;
import org.apache.flink.api.connector.sink2.SinkWriter;
import org.apache.flink.api.connector.sink2.WriterInitContext;
import org.apache.flink.configuration.ConfigOption;
import org.apache.flink.streaming.api.datastream.DataStream;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.table.connector.ChangelogMode;
import org.apache.flink.table.connector.ProviderContext;
import org.apache.flink.table.connector.sink.DynamicTableSink;
import org.apache.flink.table.connector.sink.SinkV2Provider;
import org.apache.flink.table.connector.source.DataStreamScanProvider;
import org.apache.flink.table.connector.source.DynamicTableSource;
import org.apache.flink.table.connector.source.LookupTableSource;
import org.apache.flink.table.connector.source.ScanTableSource;
import org.apache.flink.table.connector.source.lookup.LookupFunctionProvider;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.binary.BinaryStringData;
import org.apache.flink.table.factories.DynamicTableSinkFactory;
import org.apache.flink.table.factories.DynamicTableSourceFactory;
import org.apache.flink.table.functions.LookupFunction;
import org.apache.flink.table.types.DataType;
import org.apache.flink.table.types.logical.LogicalTypeRoot;
import org.apache.flink.types.RowKind;

/** The connector `nexmark`: the table of events, the table that q13 looks bids up in, and a sink that makes a digest. */
public final class Tables implements DynamicTableSourceFactory, DynamicTableSinkFactory {
    /** One run of a query. It is static because the cluster shares this JVM. */
    static final class Run {
        static volatile Run current;

        final long events;
        /** Whether the sink asks for the rows that updates replace. A digest needs those, but they cost Flink time. */
        final boolean takesRetractions;
        long began;
        long cpuBefore;
        boolean gaveUpdates;
        long rows;
        long sum;

        Run(long events, boolean takesRetractions) {
            this.events = events;
            this.takesRetractions = takesRetractions;
        }
    }

    @Override public String factoryIdentifier() { return "nexmark"; }
    @Override public Set<ConfigOption<?>> requiredOptions() { return Set.of(); }
    @Override public Set<ConfigOption<?>> optionalOptions() { return Set.of(); }

    @Override
    public DynamicTableSource createDynamicTableSource(Context context) {
        boolean isSide = context.getObjectIdentifier().getObjectName().equals("side");
        return isSide ? new SideTable() : new EventTable(context.getPhysicalRowDataType());
    }

    @Override
    public DynamicTableSink createDynamicTableSink(Context context) {
        var columns = context.getPhysicalRowDataType().getLogicalType().getChildren();
        return new DigestTable(columns.stream().map(column -> column.getTypeRoot()).toArray(LogicalTypeRoot[]::new));
    }

    private record EventTable(DataType type) implements ScanTableSource {
        @Override public ChangelogMode getChangelogMode() { return ChangelogMode.insertOnly(); }
        @Override public DynamicTableSource copy() { return this; }
        @Override public String asSummaryString() { return "events"; }

        @Override
        public ScanRuntimeProvider getScanRuntimeProvider(ScanContext context) {
            TypeInformation<RowData> rows = context.createTypeInformation(type);
            return new DataStreamScanProvider() {
                @Override public boolean isBounded() { return true; }

                @Override
                public DataStream<RowData> produceDataStream(ProviderContext ignored, StreamExecutionEnvironment env) {
                    return env.fromSource(new RangeSource(Run.current.events), WatermarkStrategy.noWatermarks(), "range", Types.LONG)
                            .map(Tables::event, rows);
                }
            };
        }
    }

    /** The clock starts with the first event, after the query has been planned and the cluster has started. */
    private static RowData event(Long number) {
        if (number == 0) {
            Run.current.cpuBefore = Nexmark.cpuNanos();
            Run.current.began = System.nanoTime();
        }
        return Events.event(number);
    }

    private static final class SideTable implements LookupTableSource {
        @Override public DynamicTableSource copy() { return this; }
        @Override public String asSummaryString() { return "side"; }
        @Override public LookupRuntimeProvider getLookupRuntimeProvider(LookupContext context) { return LookupFunctionProvider.of(new Side()); }
    }

    public static final class Side extends LookupFunction {
        private static final List<List<RowData>> ROWS = IntStream.range(0, 10_000)
                .mapToObj(id -> List.<RowData>of(GenericRowData.of((long) id, StringData.fromBytes(Integer.toString(id).getBytes()))))
                .toList();

        @Override
        public Collection<RowData> lookup(RowData key) {
            return ROWS.get((int) key.getLong(0));
        }
    }

    /** Computes the digest of ../common/src/answer.rs. */
    private record DigestTable(LogicalTypeRoot[] columns) implements DynamicTableSink, Sink<RowData>, Serializable {
        @Override public DynamicTableSink copy() { return this; }
        @Override public String asSummaryString() { return "digest"; }
        @Override public SinkRuntimeProvider getSinkRuntimeProvider(DynamicTableSink.Context context) { return SinkV2Provider.of(this); }

        @Override
        public ChangelogMode getChangelogMode(ChangelogMode offered) {
            if (offered.containsOnly(RowKind.INSERT)) {
                return offered;
            }
            return Run.current.takesRetractions ? ChangelogMode.all() : ChangelogMode.upsert(false);
        }

        private long value(RowData row, int index) {
            return switch (columns[index]) {
                case BIGINT -> row.getLong(index);
                case TIMESTAMP_WITHOUT_TIME_ZONE -> row.getTimestamp(index, 3).getMillisecond();
                case CHAR, VARCHAR -> {
                    var text = (BinaryStringData) row.getString(index);
                    int length = text.getSizeInBytes();
                    yield (long) length << 8 | (length == 0 ? 0 : text.byteAt(length - 1));
                }
                default -> throw new IllegalArgumentException("a column of type " + columns[index]);
            };
        }

        @Override
        public SinkWriter<RowData> createWriter(WriterInitContext context) {
            return new SinkWriter<>() {
                private long rows;
                private long sum;
                private boolean sawUpdates;

                @Override
                public void write(RowData row, SinkWriter.Context ignored) {
                    long hash = 0;
                    for (int index = 0; index < columns.length; index++) {
                        hash = hash * 1_000_003 + value(row, index);
                    }
                    RowKind kind = row.getRowKind();
                    long weight = kind == RowKind.INSERT || kind == RowKind.UPDATE_AFTER ? 1 : -1;
                    sawUpdates |= kind != RowKind.INSERT;
                    rows += weight;
                    sum += weight * Events.mix(hash);
                }

                @Override
                public void flush(boolean endOfInput) {
                    if (endOfInput) {
                        synchronized (Run.current) {
                            Run.current.rows += rows;
                            Run.current.sum += sum;
                            Run.current.gaveUpdates |= sawUpdates;
                        }
                    }
                }

                @Override public void close() {}
            };
        }
    }
}
