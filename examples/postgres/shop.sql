CREATE TABLE orders (
    id bigint PRIMARY KEY GENERATED ALWAYS AS IDENTITY,
    shop text NOT NULL,
    cents bigint NOT NULL,
    placed timestamptz NOT NULL DEFAULT now()
);
ALTER TABLE orders REPLICA IDENTITY FULL;

CREATE TABLE takings (shop text, minute timestamptz, cents bigint, PRIMARY KEY (shop, minute));
