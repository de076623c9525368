import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import org.apache.flink.table.data.GenericRowData;
import org.apache.flink.table.data.RowData;
import org.apache.flink.table.data.StringData;
import org.apache.flink.table.data.TimestampData;

/** The events of ../common/src/events.rs, which explains them, in Flink's internal form. */
final class Events {
    private static final long START = 1_735_775_940_000L;
    private static final long ROUND = 50;
    private static final long AUCTIONS_IN_ROUND = 3;
    private static final long FIRST_ID = 1_000;
    private static final long ACTIVE_PEOPLE = 1_000;
    private static final long ACTIVE_AUCTIONS = 100;
    private static final long LEAD = 10;
    private static final long HOT_EVERY = 100;
    private static final int CHANNELS = 10_000;
    private static final long LONGEST_AUCTION = 2 * ACTIVE_AUCTIONS * ROUND / AUCTIONS_IN_ROUND;
    private static final long[] LEAST_PRICES = {100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000};
    private static final String[] STATES = {"AZ", "CA", "ID", "OR", "WA", "WY"};
    private static final String[] HOT_CHANNELS = {"Google", "Facebook", "Baidu", "Apple"};

    private static final byte[] LETTERS = new byte[1 << 16];
    private static final byte[][] CHANNEL_NAMES = new byte[CHANNELS][];
    private static final byte[][] URLS = new byte[CHANNELS][];

    static {
        for (int index = 0; index < LETTERS.length; index++) {
            LETTERS[index] = (byte) ('a' + (mix(index) >>> 1) % 26);
        }
        for (int index = 0; index < CHANNELS; index++) {
            Events random = new Events(-1 - index);
            String url = "https://www.example.com/" + random.text(3, 5) + "/" + random.text(3, 5) + "/" + random.text(3, 5) + "/item.htm?query=1";
            boolean isHot = index < HOT_CHANNELS.length;
            CHANNEL_NAMES[index] = bytes(isHot ? HOT_CHANNELS[index] : "channel-" + index);
            URLS[index] = bytes(isHot || index % 10 == 0 ? url : url + "&channel_id=" + random.below(1 << 30));
        }
    }

    private long counter;

    private Events(long number) {
        counter = number << 5;
    }

    /** A row of the kind of the event, a person, an auction, a bid and the time. Two of the three are null. */
    static RowData event(long number) {
        Events random = new Events(number);
        long round = number / ROUND;
        long place = number % ROUND;
        TimestampData time = TimestampData.fromEpochMillis(START + number);
        if (place == 0) {
            var person = GenericRowData.of(FIRST_ID + round, random.text(8, 14), random.text(12, 18), random.text(19, 19),
                    random.text(4, 13), StringData.fromBytes(bytes(STATES[(int) random.below(6)])), random.text(110, 166));
            return GenericRowData.of(0, person, null, null, time);
        }
        if (place <= AUCTIONS_IN_ROUND) {
            long initialBid = random.price();
            var auction = GenericRowData.of(FIRST_ID + round * AUCTIONS_IN_ROUND + place - 1, random.text(3, 19), random.text(3, 99),
                    initialBid, initialBid + random.price(), TimestampData.fromEpochMillis(START + number + 1 + random.below(LONGEST_AUCTION)),
                    random.person(round, 0), 10 + random.below(5), random.text(312, 468));
            return GenericRowData.of(1, null, auction, null, time);
        }
        int channel = (int) random.below(random.below(2) > 0 ? HOT_CHANNELS.length : CHANNELS);
        var bid = GenericRowData.of(random.auction((round + 1) * AUCTIONS_IN_ROUND - 1), random.person(round, 1), random.price(),
                StringData.fromBytes(CHANNEL_NAMES[channel].clone()), StringData.fromBytes(URLS[channel].clone()), random.text(54, 82));
        return GenericRowData.of(2, null, null, bid, time);
    }

    static long mix(long x) {
        x += 0x9E3779B97F4A7C15L;
        x = (x ^ (x >>> 30)) * 0xBF58476D1CE4E5B9L;
        x = (x ^ (x >>> 27)) * 0x94D049BB133111EBL;
        return x ^ (x >>> 31);
    }

    private static byte[] bytes(String text) {
        return text.getBytes(StandardCharsets.UTF_8);
    }

    private long below(long bound) {
        return ((mix(++counter) >>> 32) * bound) >>> 32;
    }

    private StringData text(int shortest, int longest) {
        int length = shortest + (int) below(longest - shortest + 1);
        int start = (int) below(LETTERS.length - longest);
        return StringData.fromBytes(Arrays.copyOfRange(LETTERS, start, start + length));
    }

    private long price() {
        long least = LEAST_PRICES[(int) below(6)];
        return least + below(9 * least);
    }

    private long recent(long latest, long active) {
        long first = Math.max(latest - active + 1, 0);
        return first + below(latest - first + 1 + LEAD);
    }

    private long person(long latest, long offset) {
        boolean isHot = below(4) > 0;
        long any = recent(latest, ACTIVE_PEOPLE);
        return FIRST_ID + (isHot ? latest / HOT_EVERY * HOT_EVERY + offset : any);
    }

    private long auction(long latest) {
        boolean isHot = below(2) > 0;
        long any = recent(latest, ACTIVE_AUCTIONS);
        return FIRST_ID + (isHot ? latest / HOT_EVERY * HOT_EVERY : any);
    }
}
