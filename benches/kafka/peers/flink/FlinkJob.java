import java.nio.charset.StandardCharsets;
import java.time.Duration;
import org.apache.flink.api.common.eventtime.WatermarkStrategy;
import org.apache.flink.api.common.functions.AggregateFunction;
import org.apache.flink.api.common.serialization.AbstractDeserializationSchema;
import org.apache.flink.api.common.serialization.SerializationSchema;
import org.apache.flink.api.common.typeinfo.Types;
import org.apache.flink.api.java.tuple.Tuple2;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.connector.base.DeliveryGuarantee;
import org.apache.flink.connector.kafka.sink.KafkaRecordSerializationSchema;
import org.apache.flink.connector.kafka.sink.KafkaSink;
import org.apache.flink.connector.kafka.source.KafkaSource;
import org.apache.flink.connector.kafka.source.enumerator.initializer.OffsetsInitializer;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import org.apache.flink.streaming.api.functions.windowing.ProcessWindowFunction;
import org.apache.flink.streaming.api.windowing.assigners.TumblingEventTimeWindows;
import org.apache.flink.streaming.api.windowing.windows.TimeWindow;
import org.apache.flink.util.Collector;

/** The window job on Flink: heap state, reused objects, no Kryo, and only two fields sent through the exchange. */
public final class FlinkJob {
    public static void main(String[] args) throws Exception {
        String brokers = args[0], input = args[1], output = args[2];
        Configuration settings = new Configuration();
        settings.setString("pipeline.object-reuse", "true");
        settings.setString("pipeline.generic-types", "false");
        settings.setString("execution.checkpointing.interval", "1 s");
        settings.setString("execution.checkpointing.dir", "file://" + args[4]);
        settings.setString("restart-strategy.type", "none");
        for (String host : new String[] {"rest.bind-address", "jobmanager.bind-host", "taskmanager.bind-host"}) {
            settings.setString(host, "127.0.0.1");
        }
        var environment = StreamExecutionEnvironment.createLocalEnvironment(Integer.parseInt(args[3]), settings);

        var source = KafkaSource.<Records.Purchase>builder()
                .setBootstrapServers(brokers)
                .setTopics(input)
                .setStartingOffsets(OffsetsInitializer.earliest())
                .setBounded(OffsetsInitializer.latest())
                .setProperty("isolation.level", "read_committed")
                .setProperty("max.poll.records", "5000")
                .setProperty("receive.buffer.bytes", "-1")
                .setValueOnlyDeserializer(new Parse())
                .build();
        var sink = KafkaSink.<Records.Total>builder()
                .setBootstrapServers(brokers)
                .setDeliveryGuarantee(DeliveryGuarantee.EXACTLY_ONCE)
                .setTransactionalIdPrefix(output)
                .setProperty("transaction.timeout.ms", "120000")
                .setProperty("batch.size", "262144")
                .setProperty("linger.ms", "20")
                .setRecordSerializer(KafkaRecordSerializationSchema.<Records.Total>builder()
                        .setTopic(output)
                        .setKeySerializationSchema(new PrintUser())
                        .setValueSerializationSchema(new Print())
                        .build())
                .build();
        var watermarks = WatermarkStrategy.<Records.Purchase>forMonotonousTimestamps()
                .withTimestampAssigner((purchase, previous) -> purchase.time);

        environment.fromSource(source, watermarks, "purchases")
                .map(purchase -> Tuple2.of(purchase.user, purchase.cents), Types.TUPLE(Types.STRING, Types.LONG))
                .keyBy(pair -> pair.f0, Types.STRING)
                .window(TumblingEventTimeWindows.of(Duration.ofMillis(Records.WINDOW_MILLIS)))
                .aggregate(new Sum(), new Label())
                .sinkTo(sink);
        environment.execute();
    }

    static final class Parse extends AbstractDeserializationSchema<Records.Purchase> {
        @Override
        public Records.Purchase deserialize(byte[] json) {
            return Records.parse(json);
        }
    }

    static final class Print implements SerializationSchema<Records.Total> {
        @Override
        public byte[] serialize(Records.Total total) {
            return Records.print(total);
        }
    }

    static final class PrintUser implements SerializationSchema<Records.Total> {
        @Override
        public byte[] serialize(Records.Total total) {
            return total.user.getBytes(StandardCharsets.UTF_8);
        }
    }

    static final class Sum implements AggregateFunction<Tuple2<String, Long>, Long, Long> {
        @Override
        public Long createAccumulator() {
            return 0L;
        }

        @Override
        public Long add(Tuple2<String, Long> pair, Long sum) {
            return sum + pair.f1;
        }

        @Override
        public Long getResult(Long sum) {
            return sum;
        }

        @Override
        public Long merge(Long left, Long right) {
            return left + right;
        }
    }

    static final class Label extends ProcessWindowFunction<Long, Records.Total, String, TimeWindow> {
        @Override
        public void process(String user, Context context, Iterable<Long> sums, Collector<Records.Total> out) {
            out.collect(Records.Total.of(user, context.window().getStart(), sums.iterator().next()));
        }
    }
}
