import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import com.fasterxml.jackson.databind.ObjectWriter;
import com.fasterxml.jackson.module.blackbird.BlackbirdModule;
import java.io.IOException;
import java.io.UncheckedIOException;

/** The records of the window job, and their JSON. Blackbird replaces Jackson's reflection with generated code. */
public final class Records {
    public static final long WINDOW_MILLIS = 60_000;

    public static final class Purchase {
        public long id;
        public String user;
        public String product;
        public String country;
        public int quantity;
        public long cents;
        public long time;
    }

    public static final class Total {
        public String user;
        public long start;
        public long cents;

        public static Total of(String user, long start, long cents) {
            Total total = new Total();
            total.user = user;
            total.start = start;
            total.cents = cents;
            return total;
        }
    }

    private static final ObjectMapper MAPPER = new ObjectMapper().registerModule(new BlackbirdModule());
    private static final ObjectReader READER = MAPPER.readerFor(Purchase.class);
    private static final ObjectWriter WRITER = MAPPER.writerFor(Total.class);

    public static Purchase parse(byte[] json) {
        try {
            return READER.readValue(json);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }

    public static byte[] print(Total total) {
        try {
            return WRITER.writeValueAsBytes(total);
        } catch (IOException error) {
            throw new UncheckedIOException(error);
        }
    }
}
