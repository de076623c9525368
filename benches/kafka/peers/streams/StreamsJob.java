import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.clients.admin.Admin;
import org.apache.kafka.clients.admin.OffsetSpec;
import org.apache.kafka.common.TopicPartition;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.KeyValue;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Materialized;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.kstream.Suppressed;
import org.apache.kafka.streams.kstream.TimeWindows;
import org.apache.kafka.streams.state.Stores;

/**
 * The window job on Kafka Streams, with a cached store in memory. The input is already keyed by user, so there is no
 * repartition topic. Streams has no bounded read, so the job ends when its group has committed the whole input.
 */
public final class StreamsJob {
    public static void main(String[] args) throws Exception {
        String brokers = args[0], input = args[1], output = args[2], group = output + "-streams";
        Properties settings = new Properties();
        settings.put("application.id", group);
        settings.put("bootstrap.servers", brokers);
        settings.put("num.stream.threads", args[3]);
        settings.put("state.dir", args[4]);
        settings.put("processing.guarantee", "exactly_once_v2");
        settings.put("commit.interval.ms", "1000");
        settings.put("statestore.cache.max.bytes", String.valueOf(64 << 20));
        settings.put("consumer.max.poll.records", "5000");
        settings.put("consumer.receive.buffer.bytes", "-1");
        settings.put("producer.batch.size", "262144");
        settings.put("producer.transaction.timeout.ms", "120000");

        Duration window = Duration.ofMillis(Records.WINDOW_MILLIS);
        Serde<Records.Purchase> purchases = Serdes.serdeFrom((topic, purchase) -> null, (topic, json) -> Records.parse(json));
        StreamsBuilder builder = new StreamsBuilder();
        builder.stream(input, Consumed.with(Serdes.String(), purchases)
                        .withTimestampExtractor((record, previous) -> ((Records.Purchase) record.value()).time))
                .groupByKey()
                .windowedBy(TimeWindows.ofSizeWithNoGrace(window))
                .aggregate(() -> 0L, (user, purchase, sum) -> sum + purchase.cents,
                        Materialized.<String, Long>as(Stores.inMemoryWindowStore("sums", window, window, false))
                                .withKeySerde(Serdes.String())
                                .withValueSerde(Serdes.Long()))
                .suppress(Suppressed.untilWindowCloses(Suppressed.BufferConfig.unbounded()))
                .toStream()
                .map((key, sum) -> KeyValue.pair(key.key(), Records.print(Records.Total.of(key.key(), key.window().start(), sum))))
                .to(output, Produced.with(Serdes.String(), Serdes.ByteArray()));

        try (KafkaStreams streams = new KafkaStreams(builder.build(), settings);
                Admin admin = Admin.create(Map.of("bootstrap.servers", brokers))) {
            streams.start();
            Map<TopicPartition, OffsetSpec> wanted = new HashMap<>();
            admin.describeTopics(java.util.List.of(input)).allTopicNames().get().get(input).partitions()
                    .forEach(info -> wanted.put(new TopicPartition(input, info.partition()), OffsetSpec.latest()));
            var ends = admin.listOffsets(wanted).all().get();
            while (streams.state().isRunningOrRebalancing()) {
                Thread.sleep(250);
                var committed = admin.listConsumerGroupOffsets(group).partitionsToOffsetAndMetadata().get();
                if (ends.keySet().stream().allMatch(it -> committed.get(it) != null && committed.get(it).offset() >= ends.get(it).offset())) {
                    return;
                }
            }
            throw new IllegalStateException("the job is " + streams.state());
        }
    }
}
